// The Site view's drawings.

import { h } from "../dom.js";
import { clock, counted, lasting, when } from "../words.js";
import { quiet } from "./parts.js";

/** @import { Child, View } from "../dom.js" */
/** @import { CameraGraph, CameraRoute, GateVerdict, HourCount } from "../types.js" */

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [420, 170, 44, 10, 24];
const NAME_CHARACTERS = 16;

/** @type {(label: string, height: number, ...children: (Child | Child[])[]) => View} */
const chart = (label, height, ...children) =>
  h("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": label }, ...children);

/** @type {(low: number, high: number) => (value: number) => number} */
const heights = (low, high) => (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - value)) / (high - low);

/** @type {(levels: number[], y: (value: number) => number) => View[]} */
const axis = (levels, y) =>
  levels.flatMap((level) => [
    h("line", { class: "rule", x1: LEFT, x2: WIDTH, y1: y(level), y2: y(level) }),
    h(
      "text",
      { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" },
      level.toLocaleString(undefined, { notation: "compact" }),
    ),
  ]);

/** @type {(hours: HourCount[]) => Child[]} */
export function hourChart(hours) {
  const busiest = hours.reduce((most, each) => (each.sightings > most.sightings ? each : most));
  if (!busiest.sightings) return [quiet("Nobody has been seen yet.")];
  const high = 2 * Math.ceil(busiest.sightings / 2);
  const [y, width] = [heights(0, high), (WIDTH - LEFT) / hours.length];
  /** @type {(hour: HourCount) => string} */
  const inWords = (hour) =>
    `${counted(hour.sightings, "sighting")} of about ${counted(hour.people, "person", "people")}`;
  /** @type {(kind: string, place: number, count: number) => View} */
  const bar = (kind, place, count) =>
    h("rect", { class: kind, x: LEFT + place * width + 1, width: width - 2, y: y(count), height: y(0) - y(count) });
  const bars = hours.map((hour, place) =>
    h(
      "g",
      {},
      h("title", {}, `${when(hour.start)}: ${inWords(hour)}`),
      bar("sightings", place, hour.sightings),
      bar("people", place, hour.people),
      place % 6 === 0 && h("text", { x: LEFT + place * width, y: HEIGHT - 6 }, clock(hour.start)),
    ),
  );
  const rows = hours
    .filter((each) => each.sightings)
    .map((each) => h("li", {}, `${when(each.start)}: ${inWords(each)}`));
  return [
    chart(`The busiest hour had ${inWords(busiest)}`, HEIGHT, axis([0, high / 2, high], y), bars),
    quiet(
      h("span", { class: "swatch sightings" }),
      "Sightings ",
      h("span", { class: "swatch people" }),
      `People, for 24 hours from ${when(hours[0].start)}.`,
    ),
    quiet("These are estimates: one person can count as several, and two as one."),
    h("details", {}, h("summary", {}, "The numbers"), h("ul", { class: "quiet" }, rows)),
  ];
}

/** @type {(verdicts: GateVerdict[]) => Child[]} */
export function learningCurve(verdicts) {
  const points = verdicts
    .map((each) => ({ ...each, score: 100 * Object.values(each.scores)[0] }))
    .filter((each) => each.score >= 0)
    .sort((a, b) => a.time - b.time);
  if (points.length < 2) return [];
  const low = 10 * Math.floor(Math.min(90, ...points.map((each) => each.score)) / 10);
  const y = heights(low, 100);
  /** @type {(place: number) => number} */
  const x = (place) => LEFT + ((WIDTH - LEFT) * (place + 0.5)) / points.length;
  const served = points.flatMap((each, place) => (each.passed ? [`${x(place)},${y(each.score)}`] : []));
  const dots = points.map((each, place) =>
    h(
      "circle",
      { cx: x(place), cy: y(each.score), r: 3, class: each.passed ? "passed" : "refused" },
      h("title", {}, when(1000 * each.time)),
    ),
  );
  return [
    chart(
      "Each candidate model's score",
      HEIGHT,
      axis([low, (low + 100) / 2, 100], y),
      h("polyline", { points: served.join(" ") }),
      dots,
    ),
    quiet(`Each candidate model's score since ${when(1000 * points[0].time)}. Hollow ones were refused.`),
  ];
}

/** @type {(routes: CameraRoute[], overlaps: CameraGraph["overlaps"]) => View} The busiest routes come first. */
export function cameraGraph(routes, overlaps) {
  /** @type {Map<string, {ends: string[], label: string}>} */
  const edges = new Map();
  const all = [
    ...overlaps.map((each) => ({ ends: [each.first, each.second], label: "overlap" })),
    ...routes.map((each) => ({
      ends: [each.origin, each.destination],
      label: lasting(Math.max(0, each.seconds?.[1] ?? 0)),
    })),
  ];
  for (const edge of all.toReversed()) edges.set(JSON.stringify(edge.ends.toSorted()), edge);
  const names = [...new Set(all.flatMap((each) => each.ends))].sort();
  const height = names.length > 2 ? 280 : 70;
  /** @type {(name: string) => number[]} */
  const place = (name) => {
    const angle = (2 * Math.PI * names.indexOf(name)) / names.length;
    return [WIDTH / 2 - (WIDTH / 2 - 65) * Math.cos(angle), height / 2 + 6 - (height / 2 - 30) * Math.sin(angle)];
  };
  const lines = [...edges.values()].map(({ ends, label }) => {
    const [[x1, y1], [x2, y2]] = ends.map(place);
    const middle = { x: 0.58 * x1 + 0.42 * x2, y: 0.58 * y1 + 0.42 * y2 - 4, "text-anchor": "middle" };
    return [
      h("line", { class: label === "overlap" ? "way overlap" : "way", x1, y1, x2, y2 }),
      h("text", middle, label),
    ];
  });
  const nodes = names.flatMap((name) => {
    const [x, y] = place(name);
    const short = name.length > NAME_CHARACTERS ? `${name.slice(0, NAME_CHARACTERS - 1)}…` : name;
    return [
      h("circle", { class: "passed", cx: x, cy: y, r: 6 }),
      h("text", { class: "name", x, y: y - 11, "text-anchor": "middle" }, short),
    ];
  });
  const labels = edges.size <= 12 ? lines.map(([, label]) => label) : []; // more would cover each other
  return chart(
    "The cameras, and the usual times between them",
    height,
    lines.map(([line]) => line),
    labels,
    nodes,
  );
}
