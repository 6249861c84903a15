// The API's values as the page works with them. Times and durations are milliseconds.

/**
 * @typedef {object} Summary
 * @property {string} device
 * @property {number} start
 * @property {number} count
 * @property {number} mean
 * @property {number} min
 * @property {number} max
 * @property {number} [lastEvent]
 */

/** @param {Api.Summary} message @returns {Summary} */
export function readSummary(message) {
  return {
    device: message.device_id,
    start: Date.parse(message.window_start),
    count: Number(message.count),
    mean: message.mean_c,
    min: message.min_c,
    max: message.max_c,
    lastEvent: message.last_event_time ? Date.parse(message.last_event_time) : undefined,
  };
}

/** @param {string} duration such as "1.500s" */
export const readDuration = (duration) => Math.round(Number.parseFloat(duration) * 1000);

/** @param {number} time */
export const writeTime = (time) => new Date(time).toISOString().replace(".000Z", "Z");
