// Starts the feed, and shows the view that the address names.

import { bind, choose, chosen, intercept, linkTo, onChoice } from "./address.js";
import { showConnection } from "./connection.js";
import { zoneName } from "./data/calendar.js";
import { Feed } from "./data/feed.js";
import { DevicesView } from "./devices/view.js";
import { byId, setText, showText } from "./dom.js";
import { drawFlow } from "./flow/view.js";
import { JobView } from "./job/view.js";
import { problemCount } from "./pipeline/services.js";
import { PipelineView } from "./pipeline/view.js";
import { offerSignIn, showEmpty, showSignIn } from "./welcome.js";

// However fast updates come, the page is drawn at most this often.
const DRAW_INTERVAL_MS = 200;

/** @type {Feed} */
const feed = new Feed({ changed: drawSoon, updated: (summary) => devices.history.update(summary) });
const [devices, pipeline, job] = [new DevicesView(feed), new PipelineView(), new JobView()];
const views = {
  flow: () => drawFlow(feed.jobs),
  job: () => job.draw(feed.jobs),
  devices: () => devices.draw(),
  pipeline: () => pipeline.draw(feed),
};
const tabs = ["flow", "devices", "pipeline"].map((view) => ({ view, link: byId(`to-${view}`, HTMLAnchorElement) }));
let isDrawDue = false;

function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(() => {
    isDrawDue = false;
    draw();
  }, DRAW_INTERVAL_MS);
}

/** @returns {keyof typeof views} */
function chosenView() {
  const view = chosen("view");
  if (view === "flow" || view === "job" || view === "pipeline") return view;
  const isOfDevices = view === "devices" || /[?&](device|search|order|silent|every|range|from)=/.test(location.search);
  return feed.lacksSensors || (feed.hasDeclaredJobs && !isOfDevices) ? "flow" : "devices";
}

function shownView() {
  if (feed.needsToken) return "sign-in";
  if (chosenView() !== "devices") return feed.services ? chosenView() : "";
  if (feed.fleet.size > 0) return "devices";
  return feed.isWhole && feed.isLive ? "empty" : "";
}

function draw() {
  const [view, section] = [shownView(), chosenView() === "job" ? "flow" : chosenView()];
  for (const { view: own, link } of tabs) {
    link.hidden = own === "devices" && feed.lacksSensors;
    link.href = linkTo({ view: own });
    link.ariaCurrent = own === section ? "page" : null;
    if (own === section)
      document.title = `${view === "job" ? chosen("job") : link.firstChild?.textContent?.trim()} · rekap`;
  }
  const problems = problemCount(feed.services ?? []);
  showText(byId("problem-count"), problems > 0 ? String(problems) : "");
  showConnection(feed);
  showSignIn(view === "sign-in", feed.failure);
  showEmpty(view === "empty");
  for (const [name, drawView] of Object.entries(views)) {
    byId(`${name}-view`).hidden = name !== view;
    if (name === view) drawView();
  }
}

for (const { view, link } of tabs) intercept(link, () => choose({ view }));
setText(
  byId("own-zone"),
  zoneName(false)
    .replace(/^(?!Etc).*\//, "")
    .replaceAll("_", " "),
);
bind(byId("zone", HTMLSelectElement), "zone").hidden = zoneName(false) === "UTC";
offerSignIn(() => feed.start());
let place = "";
onChoice(() => {
  const before = place;
  place = chosenView() + (chosenView() === "job" ? chosen("job") : "");
  draw();
  // A followed link is gone, and the keyboard would start from nowhere.
  if (place !== before && chosenView() === "job") byId("job-title").focus();
});
// A browser opens only six connections to a server, so a hidden tab gives up its watch.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) feed.stop();
  else if (!feed.needsToken) feed.start();
});
setInterval(drawSoon, 1000); // ages grow, and devices fall silent
if (!document.hidden) feed.start();
draw();
