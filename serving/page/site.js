// Camera health and the learning curve.

import { counted, element, make, when } from "./parts.js";

/** @import { GateVerdict, Site } from "./api.js" */

const [WIDTH, HEIGHT, MARGIN] = [480, 160, 40];

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @type {(verdicts: GateVerdict[]) => Element[]} */
function curve(verdicts) {
  const points = verdicts
    .map((each) => ({ ...each, score: Object.values(each.scores)[0] }))
    .filter((each) => each.score >= 0);
  if (!points.length) return [make("p", {}, "Nothing has been learnt yet.")];
  const last = points[points.length - 1];
  const low = Math.floor(10 * Math.min(0.9, ...points.map((each) => each.score))) / 10;
  /** @type {(place: number) => number} */
  const x = (place) => MARGIN + ((WIDTH - MARGIN - 8) * (place + 0.5)) / points.length;
  /** @type {(score: number) => number} */
  const y = (score) => 10 + ((HEIGHT - 20) * (1 - score)) / (1 - low);
  const served = points.flatMap((each, place) => (each.passed ? [`${x(place)},${y(each.score)}`] : []));
  const chart = shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `The last candidate scored ${last.score}` },
    ...[low, (low + 1) / 2, 1].flatMap((level) => [
      shape("line", { x1: MARGIN, x2: WIDTH, y1: y(level), y2: y(level) }),
      shape("text", { x: 0, y: y(level) + 4 }, level.toFixed(2)),
    ]),
    shape("polyline", { points: served.join(" ") }),
    ...points.map((each, place) =>
      shape(
        "circle",
        { cx: x(place), cy: y(each.score), r: 3, class: each.passed ? "passed" : "refused" },
        shape("title", {}, `${when(1000 * each.time)}: ${each.reason}`),
      ),
    ),
  );
  const span = `from ${when(1000 * points[0].time)} to ${when(1000 * last.time)}`;
  return [chart, make("p", { className: "quiet" }, `Each candidate model's score, ${span}. Hollow ones were refused.`)];
}

/** @type {(scores: Site["scores"], baseScores: Site["scores"]) => string} */
function gain(scores, baseScores) {
  const [name, score] = Object.entries(scores)[0] ?? [];
  if (!(name in baseScores)) return "";
  return `The served model scores ${score.toFixed(3)}, where the starting model scores ${baseScores[name].toFixed(3)}.`;
}

/** @type {(site: Site) => void} */
export function showSite({ cameras, learning, refinement, scores, base_scores }) {
  element("health").replaceChildren(
    ...cameras.map((each) =>
      make(
        "tr",
        {},
        make("th", { scope: "row" }, each.camera),
        make("td", {}, make("span", { className: `state ${each.state}` }, each.state), " ", each.problem),
        make("td", { title: "Last frame" }, when(each.last_frame)),
        make("td", { title: "Last person" }, when(each.last_sighting)),
      ),
    ),
  );
  element("curve").replaceChildren(make("p", {}, gain(scores, base_scores)), ...curve(learning));
  element("refined").textContent = refinement
    ? [
        `${counted(refinement.clusters, "sighting")} were grouped into people at ${when(1000 * refinement.time)}.`,
        ...refinement.contradictions,
      ].join(" ")
    : "Sightings have not been grouped into people yet.";
}
