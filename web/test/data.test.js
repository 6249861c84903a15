import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { DAY, HOUR, readDay, startOf, writeDay } from "../assets/data/calendar.js";
import { toCsv } from "../assets/data/csv.js";
import { Fleet } from "../assets/data/fleet.js";
import { append, lacks, readHistory } from "../assets/data/history.js";
import { plan, presetRange, resolution } from "../assets/data/range.js";
import { align, total } from "../assets/data/series.js";

process.env.TZ = "America/New_York";

const at = Date.parse;
const summary = (start, more) => ({ device: "a", start, count: 1, mean: 1, min: 1, max: 1, ...more });

test("periods follow the zone's calendar through a change of the clocks", () => {
  const sunday = at("2026-03-08T12:00:00Z");
  assert.equal(startOf(sunday, "day", false), at("2026-03-08T05:00:00Z"));
  assert.equal(startOf(sunday, "day", false, 1), at("2026-03-09T04:00:00Z"));
  assert.equal(startOf(sunday, "week", false), at("2026-03-02T05:00:00Z"));
  assert.equal(startOf(at("2026-12-31T23:00:00Z"), "month", true, 1), at("2027-01-01T00:00:00Z"));
  assert.equal(startOf(at("0050-06-15T12:00:00Z"), "month", true), at("0050-06-01T00:00:00Z"));
  assert.equal(writeDay(at("2026-03-08T03:00:00Z"), false), "2026-03-07");
  assert.equal(readDay("2026-03-07", false), at("2026-03-07T05:00:00Z"));
});

test("a preset ends with the data, unless a wrong clock put its end far ahead", () => {
  const now = 1000 * DAY + 1;
  assert.deepEqual(presetRange("week", { from: 0, to: 20 * DAY }, now, HOUR), { from: 13 * DAY, to: 20 * DAY });
  assert.equal(presetRange("day", { from: 0, to: 2000 * DAY }, now, HOUR).to, 1000 * DAY + HOUR);
  assert.equal(presetRange("day", { from: 1999 * DAY, to: 2000 * DAY }, now, HOUR).to, 2000 * DAY);
  assert.deepEqual(presetRange("constructor", { from: 1, to: 2 }, now, HOUR), { from: 1, to: 2 });
});

test("longer ranges get coarser points, each a whole period", () => {
  const chosen = [30, 365, 3650, 36_500].map((days) => resolution("", { from: 0, to: days * DAY }, HOUR));
  assert.deepEqual(chosen, ["window", "day", "week", "month"]);
  assert.equal(resolution("", { from: 0, to: 7 * DAY }, 60_000), "window");
  const { from, to } = plan({ from: at("2026-01-15T00:00:00Z"), to: at("2026-03-01T00:00:00Z") }, "month", true, HOUR);
  assert.deepEqual([from, to], [at("2026-01-01T00:00:00Z"), at("2026-03-01T00:00:00Z")]);
});

test("a gap is a hole, and a long day or month is not", () => {
  const hourly = align([[0, 1, 5].map((h) => summary(h * HOUR)), [summary(HOUR)]], { every: "window", step: HOUR });
  assert.deepEqual(hourly.times, [0, HOUR, 2 * HOUR, 5 * HOUR]);
  assert.deepEqual(
    hourly.columns.map((column) => column.map(Boolean)),
    [
      [true, true, false, true],
      [false, true, false, false],
    ],
  );

  const months = ["01", "02", "03", "04"].map((month) => at(`2026-${month}-01T00:00:00`));
  const monthly = (starts) =>
    align([starts.map((start) => summary(start))], { every: "month", step: 30 * DAY, utc: false });
  assert.deepEqual(monthly(months).times, months);
  assert.deepEqual(monthly(months.toSpliced(1, 1)).times, months);
});

test("a range's mean is weighted by count, and rounds away from zero", () => {
  assert.equal(total([summary(0, { mean: 10, count: 3 }), summary(1, { mean: 20 })]).mean, 12.5);
  assert.equal(total([summary(0, { mean: -25.12 }), summary(1, { mean: -25.13 })]).mean, -25.13);
  assert.equal(total([]), undefined);
});

test("CSV cells are inert and quoted as the command line's are", () => {
  const cells = JSON.parse(readFileSync(new URL("csv-cells.json", import.meta.url), "utf8"));
  for (const [device, cell] of Object.entries(cells)) {
    assert.equal(
      toCsv([summary(0, { device, min: -0.5 })]).replace(/.*\n/, ""),
      `${cell},1970-01-01T00:00:00Z,1,1.00,-0.50,1.00\n`,
    );
  }
  assert.match(toCsv(["😀", "ｚ", "b", "B"].map((device) => summary(0, { device }))), /\nB.*\nb.*\nｚ.*\n😀/);
});

test("a held-back hour neither replaces the latest nor ends a silence", () => {
  const fleet = Object.assign(new Fleet(), { silentAfter: HOUR });
  fleet.update(summary(5 * HOUR, { lastEvent: 5 * HOUR }), 5 * HOUR);
  fleet.update(summary(HOUR, { lastEvent: HOUR }), 7 * HOUR);
  assert.equal(fleet.get("a").latest.start, 5 * HOUR);
  assert.ok(fleet.isSilent(fleet.get("a"), 7 * HOUR));
});

test("a clock that is ahead does not keep its device from falling silent", () => {
  const fleet = Object.assign(new Fleet(), { silentAfter: HOUR });
  fleet.update(summary(9 * DAY, { lastEvent: 9 * DAY }), 0);
  assert.deepEqual(
    [HOUR, 2 * HOUR].map((now) => fleet.isSilent(fleet.get("a"), now)),
    [false, true],
  );
});

test("devices are listed in natural order, or by temperature with unknown ones last", () => {
  const fleet = new Fleet();
  fleet.note("s1", 0);
  fleet.update(summary(0, { device: "s10", mean: 9 }), 0);
  fleet.update(summary(0, { device: "s2", mean: -9 }), 0);
  const list = (order) =>
    fleet
      .choose({ search: " S", onlySilent: false, order }, 0)
      .map((device) => device.id)
      .join();
  assert.deepEqual(["", "warmest", "coldest"].map(list), ["s1,s2,s10", "s10,s2,s1", "s2,s10,s1"]);
});

test("only the end of a line is updated in place", () => {
  const history = { plan: { from: 0, to: 4 * HOUR, every: "window" }, summaries: new Map([["a", [summary(HOUR)]]]) };
  assert.ok(lacks(history, summary(2 * HOUR)));
  const taken = [2, 0, 4].map((hour) => append(history, summary(hour * HOUR, { count: 2 })));
  assert.deepEqual(taken, [true, false, false]);
  append(history, summary(2 * HOUR));
  assert.deepEqual(
    history.summaries.get("a").map((s) => s.count),
    [1, 2],
  );
});

test("a zone that cuts the windows falls back to the days of UTC, and says so", async (t) => {
  t.mock.method(globalThis, "fetch", async (url) =>
    url.includes("time_zone=UTC")
      ? Response.json({ summaries: [], next_page_token: "" })
      : Response.json({ code: 3, message: "", details: [{ reason: "ZONE_CUTS_WINDOWS" }] }, { status: 400 }),
  );
  const choice = { devices: ["a"], range: { from: HOUR, to: DAY }, every: "day", utc: false, window: HOUR };
  const history = await readHistory(choice, new Fleet());
  assert.deepEqual([history.plan.from, history.plan.utc], [0, true]);
  assert.match(history.note, /America\/New_York falls inside a window, so these days are those of UTC/);
});
