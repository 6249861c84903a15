// Says whether what the page shows is current.

import { isUtc } from "./address.js";
import { Refusal } from "./data/api.js";
import { byId, setText, showText } from "./dom.js";
import { time } from "./format.js";

/** @import { Feed } from "./data/feed.js" */

/** @param {Feed} feed */
export function showConnection(feed) {
  const [tone, word, problem] = describe(feed);
  const light = byId("connection");
  light.className = `connection ${tone}`;
  setText(light, word);
  const since = feed.completeAt ? ` What you see is from ${time(feed.completeAt, "second", isUtc())}.` : "";
  showText(byId("outage"), problem && `${problem}.${since} Trying again…`);
  document.body.classList.toggle("stale", problem !== "");
}

/** @param {Feed} feed @returns {[tone: string, word: string, problem: string]} */
function describe({ isLive, isStalled, isHeldUp, failure, needsToken }) {
  if (isLive && isStalled) return ["bad", "Not live", "No live values: perekap is not serving, and Pipeline says why"];
  if (isLive && isHeldUp) return ["bad", "Not live", "Updates are held up, and Pipeline says why"];
  if (isLive) return ["good", "Live", ""];
  if (needsToken) return ["", "Locked", ""];
  if (failure instanceof Refusal) return ["bad", "Not live", `No live values: ${failure.message}`];
  return failure ? ["bad", "Offline", "The connection to rekap is lost"] : ["", "Connecting", ""];
}
