// What a newcomer may see before any device: the question for a token, and how to send a reading.

import { explain, hasToken, now, setToken } from "./data/api.js";
import { zoneName } from "./data/calendar.js";
import { writeTime } from "./data/messages.js";
import { byId, setText } from "./dom.js";

const form = byId("sign-in", HTMLFormElement);
const input = byId("token", HTMLInputElement);

/** @param {() => void} connect */
export function offerSignIn(connect) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    form.reset();
    connect();
  });
}

/** @param {boolean} isShown @param {unknown} refusal */
export function showSignIn(isShown, refusal) {
  const opens = isShown && form.hidden;
  form.hidden = !isShown;
  setText(byId("token-refusal"), isShown && hasToken() ? `That token was refused: ${explain(refusal)}` : "");
  if (opens) input.focus();
}

/** @param {boolean} isShown */
export function showEmpty(isShown) {
  const section = byId("empty");
  if (isShown && section.hidden) {
    const occurred = writeTime(Math.floor(now() / 1000) * 1000);
    const event = { event_id: "first", occurred_at: occurred, data: { id_perangkat: "sensor-01", suhu_c: 24.5 } };
    setText(byId("first-reading"), `echo '${JSON.stringify(event)}' | rekap import -`);
    setText(byId("import-zone"), zoneName(false));
  }
  section.hidden = !isShown;
}
