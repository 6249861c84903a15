// Starts the feed, and shows the view that the address names.

import { bind, choose, chosen, chosenDevices, intercept, linkTo, onChoice } from "./address.js";
import { showConnection } from "./connection.js";
import { zoneName } from "./data/calendar.js";
import { Feed } from "./data/feed.js";
import { HistoryPanel } from "./devices/history-panel.js";
import { DeviceList } from "./devices/list.js";
import { byId, setText, showText } from "./dom.js";
import { problemCount } from "./pipeline/services.js";
import { PipelineView } from "./pipeline/view.js";
import { offerSignIn, showEmpty, showSignIn } from "./welcome.js";

// However fast updates come, the page is drawn at most this often.
const DRAW_INTERVAL_MS = 200;
const COMPARED_AT_FIRST = 3;

const feed = new Feed({
  changed: drawSoon,
  updated: (summary) => historyPanel.update(summary),
  polled: () => {
    if (isPipeline()) pipeline.refresh();
  },
});
const list = new DeviceList(feed, compared);
const historyPanel = new HistoryPanel(feed);
const pipeline = new PipelineView(feed);
const tabs = [
  { view: "", link: byId("to-devices", HTMLAnchorElement) },
  { view: "pipeline", link: byId("to-pipeline", HTMLAnchorElement) },
];
let isDrawDue = false;

const isPipeline = () => chosen("view") === "pipeline" || feed.lacksSensors;

function compared() {
  const devices = chosenDevices();
  if (devices.length > 0) return devices;
  const first = feed.fleet.all().slice(0, COMPARED_AT_FIRST);
  return first.map((device) => device.id);
}

function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(() => {
    isDrawDue = false;
    draw();
  }, DRAW_INTERVAL_MS);
}

function currentView() {
  if (feed.needsToken) return "sign-in";
  if (isPipeline()) return "pipeline-view";
  if (feed.fleet.size > 0) return "devices-view";
  return feed.isWhole && feed.isLive ? "empty" : "";
}

function draw() {
  const view = currentView();
  for (const id of ["pipeline-view", "devices-view"]) byId(id).hidden = id !== view;
  for (const tab of tabs) {
    tab.link.hidden = tab.view === "" && feed.lacksSensors;
    tab.link.href = linkTo({ view: tab.view });
    tab.link.ariaCurrent = isPipeline() === (tab.view === "pipeline") ? "page" : null;
  }
  document.title = isPipeline() ? "Pipeline · rekap" : "Devices · rekap";
  const problems = problemCount(feed.services ?? []);
  showText(byId("problem-count"), problems > 0 ? String(problems) : "");
  showConnection(feed);
  showSignIn(view === "sign-in", feed.failure);
  showEmpty(view === "empty");
  if (view === "pipeline-view") pipeline.draw();
  if (view === "devices-view") {
    list.draw();
    historyPanel.draw(compared());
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
onChoice(() => {
  if (isPipeline()) pipeline.refresh();
  draw();
});
// A browser opens only six connections to a server, so a hidden tab gives up its watch.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) feed.stop();
  else if (!feed.needsToken) feed.start();
});
setInterval(drawSoon, 1000); // ages grow, and devices fall silent
if (!document.hidden) feed.start();
draw();
