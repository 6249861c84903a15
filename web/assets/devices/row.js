// One device in the list.

import { choose, intercept, linkTo, MAX_COMPARED } from "../address.js";
import { MINUTE, writeDay } from "../data/calendar.js";
import { leadOf } from "../data/fleet.js";
import { badge, byId, element, setChildren } from "../dom.js";
import { age, counted, temperature, time } from "../format.js";

/** @import { Device } from "../data/fleet.js" */

/** @typedef {{ now: number, window: number, utc: boolean, compared: string[], last?: Map<string, number> }} Context */

export class DeviceRow {
  #box = element("input");
  #link = element("a", "name");
  #state = element("small");
  #window = element("td");
  #last = element("td", "number");
  #figures = element("td", "number");
  element = element("tr", "", element("td", "", element("label", "", this.#box)));

  /** @param {string} id @param {() => string[]} compared */
  constructor(id, compared) {
    this.#box.type = "checkbox";
    this.#box.ariaLabel = `Compare ${id}`;
    this.#box.addEventListener("change", () => {
      choose({ device: this.#box.checked ? [...compared(), id] : compared().filter((other) => other !== id) });
    });
    this.#link.append(element("bdi", "", id));
    intercept(this.#link, () => {
      choose({ device: id });
      byId("history").scrollIntoView({ block: "nearest" });
    });
    this.element.append(element("td", "", this.#link, this.#state), this.#window, this.#last, this.#figures);
  }

  /** @param {Device} device @param {boolean} isSilent @param {Context} context */
  draw(device, isSilent, context) {
    const { compared } = context;
    const place = compared.indexOf(device.id);
    this.#box.checked = place >= 0;
    this.#box.disabled = compared.length === (place >= 0 ? 1 : MAX_COMPARED);
    this.#box.title = place < 0 && this.#box.disabled ? `A chart holds ${MAX_COMPARED} devices` : "";
    this.#link.href = linkTo({ device: device.id });
    this.element.className = [place >= 0 && `compared line-${place}`, isSilent && "silent"].filter(Boolean).join(" ");

    const { latest } = device;
    setChildren(this.#state, ...state(device, isSilent, context.now));
    const last = context.last?.get(device.id);
    setChildren(this.#last, last === undefined ? "" : temperature(last));
    setChildren(this.#window, ...windowCell(device, context));
    setChildren(
      this.#figures,
      element("strong", "", latest ? `${temperature(latest.mean)} °C` : "–"),
      latest && latest.count > 1 && element("small", "", `${temperature(latest.min)} to ${temperature(latest.max)}`),
    );
  }
}

/** @param {Device} device @param {boolean} isSilent @param {number} now */
function state(device, isSilent, now) {
  const [silence, lead] = [age(now - device.heard), leadOf(device, now)];
  return [
    isSilent ? badge("warn", `Silent ${silence}`) : `${silence} ago`,
    lead !== undefined && badge("plain", `Dated ${age(lead)} ahead`),
  ];
}

/** @param {Device} device @param {Context} context */
function windowCell({ latest, lastWindow }, { now, window, utc }) {
  const start = latest?.start ?? lastWindow;
  const clock = time(start, window % MINUTE ? "secondAlone" : "minuteAlone", utc);
  const count = latest ? counted(latest.count, "reading") : "history only";
  if (writeDay(start, utc) === writeDay(now, utc)) return [clock, element("small", "", count)];
  return [time(start, "day", utc), element("small", "", `${clock} · ${count}`)];
}
