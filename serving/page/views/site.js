// The site: whether learning has helped, its cameras, how busy it is, and answers that contradict.

import { read, request } from "../api.js";
import { h } from "../dom.js";
import { load } from "../loading.js";
import { attempt, may, state, update } from "../state.js";
import { counted, lasting, when } from "../words.js";
import { cameraGraph, hourChart, learningCurve } from "./charts.js";
import { button, crops, heading, message, named, quiet } from "./parts.js";

/** @import { Child, View } from "../dom.js" */
/** @import { Answer, Camera, CameraGraph, Contradictions, Site, Snapshot } from "../types.js" */

const CLEAR_GAIN = 0.01;
const LISTED_ROUTES = 30;
/** @type {Record<string, string>} */
const STATES = { live: "Live", down: "Down", recorded: "From recordings", retired: "Retired" };

/** @type {(site: Site) => string} */
function learningInWords({ model, scores, base_scores: baseScores, learning }) {
  const [name, score] = Object.entries(scores)[0] ?? [];
  if (model === "base")
    return learning.length
      ? "Learning has not helped yet, so the starting model is still in use."
      : "Nothing has been learnt yet. The starting model is in use.";
  if (!(name in baseScores)) return "A learnt model is in use. It has not been compared with the starting one.";
  const [now, start] = [score, baseScores[name]].map((each) => Math.round(100 * each));
  const helped =
    score - baseScores[name] > CLEAR_GAIN ? "Learning has helped" : "Learning has made no clear difference";
  return `${helped}: on this site's own test, the model scores ${now} out of 100, where it began at ${start}.`;
}

/** @type {(camera: string) => unknown} */
const showSnapshot = (camera) =>
  attempt(`camera-${camera}`, async (isCurrent) => {
    /** @type {Snapshot} */
    const snapshot = await read(`snapshot?${new URLSearchParams({ camera })}`);
    if (isCurrent())
      update({ dialog: { kind: "snapshot", camera, snapshot, regions: snapshot.ignore, drawing: null } });
  });

/** @type {(camera: Camera) => View} */
function cameraRow({ camera, state: condition, problem, last_frame: frame, last_sighting: sighting }) {
  return h(
    "li",
    { key: camera },
    h(
      "div",
      {},
      h("p", {}, h("b", {}, camera), " ", h("span", { class: `state ${condition}` }, STATES[condition]), " ", problem),
      quiet(frame && `Last frame ${when(frame)}. `, sighting ? `Last person ${when(sighting)}.` : "Nobody seen yet."),
      state.messages[`camera-${camera}`]?.text && message(`camera-${camera}`),
    ),
    button("Snapshot", () => showSnapshot(camera), { "aria-label": `Snapshot of ${camera}` }),
  );
}

/** @type {(graph: CameraGraph) => Child[]} */
function travel(graph) {
  const shared = graph.overlaps.flatMap(({ first, second }) => [`${first}\n${second}`, `${second}\n${first}`]);
  const routes = graph.routes
    .filter((each) => each.seconds && !shared.includes(`${each.origin}\n${each.destination}`))
    .sort((a, b) => b.trips - a.trips);
  if (!routes.length && !graph.overlaps.length) return [quiet("No way between cameras has been learnt yet.")];
  const rows = routes.slice(0, LISTED_ROUTES).map(({ origin, destination, trips, seconds }) => {
    const [least, usual, most] = (seconds ?? []).map((each) => lasting(Math.max(0, each)));
    return h(
      "tr",
      {},
      [`${origin} → ${destination}`, `${usual} (${least} to ${most})`, trips].map((each) => h("td", {}, each)),
    );
  });
  const names = ["Way", "Usual time (8 in 10 take)", "Trips"];
  return [
    cameraGraph(routes.slice(0, LISTED_ROUTES), graph.overlaps),
    rows.length > 0 &&
      h(
        "table",
        {},
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            names.map((each) => h("th", {}, each)),
          ),
        ),
        h("tbody", {}, rows),
      ),
    routes.length > rows.length && quiet(`These are the busiest ${rows.length} of ${routes.length} ways.`),
    ...graph.overlaps
      .slice(0, LISTED_ROUTES)
      .map((each) => quiet(`${each.first} and ${each.second} see the same floor.`)),
  ];
}

/** @type {(answer: Answer) => unknown} */
const withdraw = ({ first, second }) =>
  attempt("contradictions", async () => {
    await request(`answers?${new URLSearchParams({ first, second })}`, { method: "DELETE" });
    await load();
  });

/** @type {(found: Contradictions) => Child} */
function contradictions({ contradictions: chains, clusters }) {
  /** @type {(name: string) => Child} */
  const side = (name) => {
    const sighting = clusters.find((each) => each.cluster === name);
    return sighting && h("div", {}, crops(sighting), quiet(named(sighting)));
  };
  /** @type {(answer: Answer) => View} */
  const row = (answer) =>
    h(
      "li",
      { key: `${answer.first} ${answer.second}` },
      side(answer.first),
      side(answer.second),
      h(
        "div",
        {},
        h("p", { class: "place" }, answer.same ? "The same person" : "Different people"),
        quiet(`${answer.who || "Another program"}, ${when(answer.time)}`),
        may("operator") && button("Withdraw this answer", () => withdraw(answer)),
      ),
    );
  return (
    chains.length > 0 &&
    h(
      "section",
      { id: "contradictions", class: "panel" },
      h("h2", {}, "Answers that contradict each other"),
      h("p", {}, "In each set, at least one answer must be wrong. Look at the pictures, and withdraw it."),
      message("contradictions"),
      chains.map((chain) => h("ul", {}, chain.map(row))),
    )
  );
}

export function siteView() {
  const { site, data } = state;
  if (!site) return [heading("Site")];
  const grouped = site.refinement;
  /** @type {(title: string, ...children: (Child | Child[])[]) => View} */
  const panel = (title, ...children) => h("section", { class: "panel", key: title }, h("h2", {}, title), ...children);
  return [
    heading("Site"),
    h("p", { id: "learning" }, learningInWords(site)),
    message("view"),
    data.contradictions && contradictions(data.contradictions),
    h(
      "div",
      { class: "columns", key: "panels" },
      panel(
        "Cameras",
        site.cameras.length
          ? h("ul", { id: "cameras" }, site.cameras.map(cameraRow))
          : quiet("No camera has been read yet."),
      ),
      panel("Each hour", data.hours && hourChart(data.hours)),
      panel("Ways between cameras", travel(site.graph)),
      panel(
        "Learning",
        learningCurve(site.learning),
        quiet(
          grouped
            ? `${counted(grouped.clusters, "sighting")} were grouped into about ${counted(grouped.identities, "person", "people")} on ${when(1000 * grouped.time)}.`
            : "Sightings have not been grouped into people yet.",
        ),
        quiet(`The model in use is ${site.model}.`),
      ),
    ),
  ];
}
