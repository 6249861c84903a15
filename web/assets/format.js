// Numbers and times for people.

import { DAY, HOUR, MINUTE, zoneName } from "./data/calendar.js";

const numbers = new Intl.NumberFormat("en");

/** @param {number | string} count */
export const number = (count) => numbers.format(Number(count));

/** @param {number | string} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

const compacts = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** As in 1.2K. @param {number} value */
export const compact = (value) => compacts.format(value);

/** @param {number} celsius */
export const temperature = (celsius) => celsius.toFixed(2).replace("-", "−");

/** @param {number | string} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(size))) / 10));
  return `${Number((Number(size) / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {[number, string][]} */
const UNITS = [
  [365 * DAY, "y"],
  [DAY, "d"],
  [HOUR, "h"],
  [MINUTE, "min"],
  [1000, "s"],
];

/** @param {number} ms */
const unitOf = (ms) => UNITS.find(([size]) => ms >= size) ?? /** @type {const} */ ([1, "ms"]);

/** @param {number} ms */
export function duration(ms) {
  // 90 s reads better than 1.5 min.
  const [size, unit] = unitOf(ms % unitOf(ms)[0] === 0 ? ms : ms / 3);
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

/** A duration that grows, in whole units. @param {number} ms */
export function age(ms) {
  const [size, unit] = unitOf(Math.max(ms, 1000));
  return `${Math.floor(Math.max(ms, 0) / size)} ${unit}`;
}

/** @satisfies {Record<string, Intl.DateTimeFormatOptions>} */
const STYLES = {
  year: { year: "numeric" },
  month: { month: "short", year: "numeric" },
  monthAlone: { month: "short" },
  day: { day: "numeric", month: "short", year: "numeric" },
  dayAlone: { day: "numeric", month: "short" },
  minute: { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit" },
  minuteAlone: { hour: "2-digit", minute: "2-digit" },
  second: { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" },
  secondAlone: { hour: "2-digit", minute: "2-digit", second: "2-digit" },
};

/** @typedef {keyof typeof STYLES} TimeStyle */

/** @type {Map<string, Intl.DateTimeFormat>} */
const formats = new Map();

/** @param {number} at @param {TimeStyle} style @param {boolean} utc */
export function time(at, style, utc) {
  const key = `${style} ${utc}`;
  const format =
    formats.get(key) ??
    new Intl.DateTimeFormat("en-GB", { ...STYLES[style], hourCycle: "h23", timeZone: zoneName(utc) });
  formats.set(key, format);
  return format.format(at);
}
