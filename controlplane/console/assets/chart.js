// This module draws the chart of a workload's activity.

import { h, svg } from "./dom.js";
import { day, duration, hour, minute, timeOfDay } from "./time.js";

/** @typedef {{name: string, span: number, step: number, tick: number}} Period */

/** @type {Period[]} */
export const periods = [
  { name: "Hour", span: hour, step: minute, tick: 10 * minute },
  { name: "Day", span: day, step: 20 * minute, tick: 3 * hour },
  { name: "Week", span: 7 * day, step: 2 * hour, tick: day },
];

/** The kinds of use are stacked in this order, from the bottom of a bar to its top. */
const uses = Object.entries({ inUse: "In use", awake: "Awake", idle: "Idle", asleep: "Asleep", stopped: "Stopped", offline: "Offline" });

const [width, height, axis] = [1080, 120, 24];

/**
 * Returns the time spent in each use between two moments.
 * @param {{from: number, to: number, use: string}[]} spans
 * @param {number} from
 * @param {number} to
 */
function timeByUse(spans, from, to) {
  return uses.map(([use, label]) => {
    const millis = spans.reduce((sum, s) => sum + (s.use === use ? Math.max(Math.min(s.to, to) - Math.max(s.from, from), 0) : 0), 0);
    return { use, label, millis };
  }).filter(({ millis }) => millis > 0);
}

/**
 * @param {UseHistory} history
 * @param {Period} period
 */
export function chart(history, { name, span, step, tick }) {
  const now = Date.parse(history.now);
  const spans = history.value.map(({ from, use }, i) => ({ use, from: Date.parse(from), to: Date.parse(history.value[i + 1]?.from ?? history.now) }));
  // Bars and ticks begin at round local times.
  const zone = new Date(now).getTimezoneOffset() * minute;
  const start = Math.floor((now - zone) / step) * step + zone + step - span;
  const pitch = width / (span / step);

  const bars = Array.from({ length: span / step }, (_, i) => {
    const from = start + i * step;
    const parts = timeByUse(spans, from, from + step);
    const elapsed = Math.min(step, now - from);
    const box = { x: i * pitch + 1.5, width: pitch - 3 };
    const date = new Date(from).toLocaleDateString([], { weekday: "short" });
    let y = height;
    const segments = parts.map(({ use, millis }) => {
      const segmentHeight = (millis / elapsed) * height;
      y -= segmentHeight;
      return svg("rect", { ...box, class: use, height: segmentHeight, y });
    });
    return svg("g", {},
      svg("title", {}, `${date} ${timeOfDay(from)}: ${parts.map((p) => `${p.label} ${duration(p.millis)}`).join(", ") || "no record"}`),
      svg("rect", { ...box, class: "unknown", height }),
      segments,
      (from - zone) % tick === 0 && box.x < width - 4 * pitch && svg("text", { x: box.x, y: height + axis - 5 }, tick === day ? date : timeOfDay(from)));
  });

  const totals = timeByUse(spans, now - span, now);
  const known = totals.reduce((sum, { millis }) => sum + millis, 0);
  return h("figure", { class: "card chart" },
    h("figcaption", {}, totals.length === 0 && "Nothing is recorded yet.", totals.map(({ use, label, millis }) => h("div", { "data-key": use },
      h("span", { class: `key ${use}` }, label),
      h("strong", {}, duration(millis), h("small", { class: "muted" }, `${Math.round((100 * millis) / known)}%`))))),
    svg("svg", { viewBox: `0 0 ${width} ${height + axis}`, role: "img", "aria-label": `Use over the last ${name.toLowerCase()}` }, bars));
}
