// What the operator can do: sign in, search, browse, answer and export.

import { ApiError, read, request } from "./api.js";
import { showFootage } from "./footage.js";
import {
  blobImage,
  card,
  cardOf,
  counted,
  crops,
  element,
  input,
  inputs,
  make,
  select,
  timeline,
  when,
  zone,
} from "./parts.js";
import { showSite } from "./site.js";

/** @import { Answer, DetectedPerson, Person, SearchResponse, Sighting, Site } from "./api.js" */
/**
 * @typedef {object} Query Pictures with their boxes, or a cluster; neither before the first search.
 * @property {File[]} files
 * @property {string[]} boxes
 * @property {string} [cluster]
 * @property {Map<string, boolean>} answers whether each cluster answered in this search is the person
 */

const PAGE = 48;
const MOST = 1000;

let view = ""; // empty until someone has signed in
/** @type {Query} */
let query = { files: [], boxes: [], answers: new Map() };
/** @type {Record<string, number>} */
const shown = { search: PAGE, recent: PAGE };
/** @type {Sighting[]} */
let matches = [];
let mayAct = false;
let latest = 0; // numbers the requests, so that a late answer to an earlier one is dropped
/** @type {Map<string, boolean>} */
const ticks = new Map(); // the operator's own choices of what to export

/** @type {(text: string) => void} */
function say(text) {
  element("message").textContent = text;
}
const reason = () => input("reason").value;
/** @type {(label: Node | string, work: () => unknown, properties?: Partial<HTMLButtonElement>) => HTMLElement} */
const button = (text, work, properties) => make("button", { onclick: attempt(work), ...properties }, text);

/**
 * Wraps work so that its failure is shown to the operator.
 * @template {unknown[]} Given
 * @param {(...given: Given) => unknown} work
 * @returns {(...given: Given) => Promise<void>}
 */
function attempt(work) {
  return async (...given) => {
    try {
      await work(...given);
    } catch (error) {
      if (error instanceof ApiError && error.status === 401) switchTo("");
      say(error instanceof Error ? error.message : String(error));
    }
  };
}

/** @type {(name: string) => void} */
function switchTo(name) {
  view = name;
  latest++;
  element("sign-in").hidden = Boolean(view);
  element("views").hidden = !view;
  element("query").hidden = view !== "search";
  element("narrowing").hidden = !["search", "recent"].includes(view);
  element("site").hidden = view !== "site";
  element("results").hidden = element("more").hidden = true;
  for (const id of ["choices", "recent", "likely", "weak"]) element(id).replaceChildren();
  for (const each of select("[data-view]")) each.ariaCurrent = each.dataset.view === view ? "page" : null;
  say("");
}

const chosenCameras = () => inputs("#cameras :checked").map((box) => box.value);
const chosenTimes = () =>
  ["since", "until"].filter((id) => input(id).value).map((id) => ({ id, time: new Date(input(id).value) }));

function filters() {
  element("filtering").textContent = where() ? "(on)" : "";
  const times = chosenTimes().map(({ id, time }) => [id, time.toISOString()]);
  return [
    ...chosenCameras().map((camera) => ["cameras", camera]),
    ...times,
    ["limit", String(shown[view])],
    ["reason", reason()],
  ];
}

// The filter in force, in words that follow "seen".
function where() {
  const cameras = chosenCameras().length ? ` on ${chosenCameras().join(" or ")}` : "";
  return (
    cameras +
    chosenTimes()
      .map(({ id, time }) => ` ${id === "since" ? "from" : "until"} ${when(time)}`)
      .join("")
  );
}

async function show(name = view, keep = false) {
  if (!keep) switchTo(name);
  const turn = ++latest;
  /** @type {[{role: string, indexed: number, model: string}, Site]} */
  const [status, site] = await Promise.all([read("status"), read("site")]);
  if (turn !== latest) return;
  mayAct = status.role !== "viewer";
  element("summary").textContent = `${counted(status.indexed, "sighting")} · model ${status.model} · times in ${zone}`;
  const listed = new Set(inputs("#cameras input").map((box) => box.value));
  for (const { camera } of site.cameras.filter((each) => !listed.has(each.camera))) {
    element("cameras").append(make("label", {}, make("input", { type: "checkbox", value: camera }), camera));
  }
  if (view === "site") showSite(site);
  else if (view === "recent") await showRecent(turn);
  else if (query.cluster || query.files.length) await search(turn);
}

/** @type {(turn: number) => Promise<void>} */
async function showRecent(turn) {
  /** @type {{clusters: Sighting[]}} */
  const { clusters } = await read(`clusters?${new URLSearchParams(filters())}`);
  if (turn !== latest) return;
  element("recent").replaceChildren(...clusters.map((each) => card(each, playButton(each), findButton(each))));
  element("more").hidden = clusters.length < shown.recent || shown.recent >= MOST;
  say(clusters.length ? "" : `Nobody was seen${where()}.`);
}

/** @type {(next: Partial<Query>, previews: Node[]) => Promise<void>} */
function start(next, previews) {
  query = { files: [], boxes: [], ...next, answers: new Map() };
  ticks.clear();
  shown.search = PAGE;
  element("previews").replaceChildren(...previews);
  scrollTo(0, 0);
  return show("search");
}

/** @type {(files: FileList | null | undefined) => Promise<void> | undefined} */
function startWith(files) {
  if (!files?.length || !view) return;
  return start(
    { files: [...files], boxes: [...files].map(() => "") },
    [...files].map((file) => blobImage(file, "Searched for")),
  );
}

/** @type {(sighting: Sighting) => HTMLElement} */
const findButton = (sighting) => button("Find this one", () => start({ cluster: sighting.cluster }, crops(sighting)));

/** @type {(sighting: Sighting) => HTMLElement | false} */
const playButton = (sighting) => sighting.scene && button("Play", () => showFootage(sighting, reason()));

/** @type {(turn: number) => Promise<void>} */
async function search(turn) {
  say("Searching…");
  const body = new FormData();
  for (const [name, value] of filters()) body.append(name, value);
  if (query.cluster) body.append("cluster", query.cluster);
  for (const [cluster, same] of query.answers) body.append(same ? "confirmed" : "rejected", cluster);
  query.files.forEach((file, place) => {
    body.append("image", file);
    body.append("box", query.boxes[place] || "auto");
  });
  try {
    /** @type {SearchResponse} */
    const answer = await read("search", { method: "POST", body });
    if (turn === latest) showMatches(answer);
  } catch (error) {
    if (turn !== latest) return;
    if (!(error instanceof ApiError && error.people)) throw error;
    offer(error.message, error.people, error.image);
  }
}

/** @type {(message: string, people: DetectedPerson[], image: number) => void} */
function offer(message, people, image) {
  /** @type {(box: string, picture?: string) => () => Promise<void>} */
  const choose = (box, picture) => () => {
    query.boxes[image] = box;
    if (picture) element("previews").replaceChildren(make("img", { src: picture, alt: "Searched for" }));
    return show("search");
  };
  element("choices").replaceChildren(
    ...people.map(({ box, picture }, place) =>
      button(make("img", { src: picture, alt: `Person ${place + 1}` }), choose(box, picture)),
    ),
    button("Use the whole picture", choose("whole")),
  );
  element("choices").querySelector("button")?.focus();
  say(message);
}

/** @type {(answer: SearchResponse) => void} */
function showMatches(answer) {
  matches = answer.matches;
  const byId = new Map(matches.map((each) => [each.cluster, each]));
  // Each sighting is likely or not by itself, so an identity may stand in both lists.
  /** @type {(likely: boolean) => Person[]} */
  const peopleWith = (likely) =>
    answer.people
      .map((person) => ({
        ...person,
        likely,
        clusters: person.clusters.filter((id) => byId.get(id)?.likely === likely),
      }))
      .filter((person) => person.clusters.length);
  const [likely, weak] = [peopleWith(true), peopleWith(false)];
  /** @type {(person: Person) => Sighting[]} */
  const sightingsOf = (person) => person.clusters.flatMap((id) => byId.get(id) ?? []);
  const found = likely.flatMap(sightingsOf);
  element("likely").replaceChildren(...likely.map((person) => group(person, sightingsOf(person))));
  element("weak").replaceChildren(...weak.map((person) => group(person, sightingsOf(person))));
  const ungrouped = found.filter((each) => !each.identity);
  element("timeline").replaceChildren(...(ungrouped.length > 1 ? [timeline(ungrouped)] : []));
  element("likely-title").textContent = found.length
    ? `Likely: ${counted(found.length, "sighting")}`
    : "No likely match";
  const others = answer.verdict === "possible" ? "Possible" : "Weak, and probably other people";
  element("weak-title").textContent = `${others}: ${counted(matches.length - found.length, "sighting")}`;
  element("weak-matches").hidden = !weak.length;
  if (!found.length) element("weak-matches").setAttribute("open", "");
  element("exports").hidden = !mayAct;
  element("results").hidden = !matches.length;
  element("more").hidden = matches.length < shown.search || shown.search >= MOST;
  say(verdictInWords(answer));
}

/** @type {(answer: SearchResponse) => string} */
function verdictInWords({ verdict, matches }) {
  if (!matches.length) return `Nobody was seen${where()}.`;
  if (verdict === "likely") return `This person was likely seen${where()}. Check the pictures before you rely on it.`;
  if (verdict === "none")
    return `Nobody like this was seen${where()}. A poor picture or other clothes can hide someone.`;
  const untold = matches[0].false_match_rate === null ? " The site is too small, or its model too new, to tell." : "";
  return `No match is sure${where()}, and this person cannot be ruled out.${untold}`;
}

/** @type {(person: Person, sightings: Sighting[]) => HTMLElement} */
function group(person, sightings) {
  const title = make("h3");
  const cards = make("ol", { className: "cards" });
  const bar = make("div", { className: "bar" }, title);
  const lanes = make("div");
  /** @type {(seen: Sighting[], timed: boolean) => void} */
  const fill = (seen, timed) => {
    lanes.replaceChildren(...(timed ? [timeline(seen)] : []));
    const cameras = new Set(seen.map((each) => each.camera)).size;
    title.textContent = `${counted(seen.length, "sighting")} on ${counted(cameras, "camera")}`;
    cards.replaceChildren(...seen.map(matchCard));
  };
  const widener = button("Whole timeline", () => widen(String(person.identity)));
  /** @param {string} identity */
  const widen = async (identity) => {
    const path = `identities/${encodeURIComponent(identity)}?${new URLSearchParams({ reason: reason() })}`;
    /** @type {{clusters: Sighting[]}} */
    const { clusters } = await read(path);
    fill(
      clusters.map((each) => matches.find((match) => match.cluster === each.cluster) ?? each),
      true,
    );
    widener.remove();
    cards.querySelector("li")?.focus();
  };
  fill(sightings, person.likely && sightings.length > 1);
  if (person.identity) bar.append(widener);
  return make("section", { className: "person" }, bar, lanes, cards);
}

/** @type {(sighting: Sighting) => HTMLElement} */
function matchCard(sighting) {
  const tick = make("input", { type: "checkbox", className: "export", value: sighting.cluster });
  tick.checked = ticks.get(sighting.cluster) ?? Boolean(sighting.likely);
  tick.onchange = () => ticks.set(sighting.cluster, tick.checked);
  return card(
    sighting,
    ...answerButtons(sighting),
    playButton(sighting),
    findButton(sighting),
    mayAct && make("label", {}, tick, "Export"),
  );
}

// A stored answer is about two sightings. After a search by picture, the first one confirmed stands for the person.
/** @type {() => Map<string, Answer>} */
function storedAnswers() {
  const first = query.cluster ?? [...query.answers].find(([, same]) => same)?.[0];
  if (!first) return new Map();
  const others = [...query.answers].filter(([second]) => second !== first);
  return new Map(others.map(([second, same]) => [`${first} ${second}`, { first, second, same }]));
}

/** @type {(answer: Answer) => Promise<void>} */
async function withdraw({ first, second }) {
  await request(`answers?${new URLSearchParams({ first, second, reason: reason() })}`, { method: "DELETE" });
}

// Answers are sent one after another, as each builds on those before it.
let answering = Promise.resolve();

/** @type {(sighting: Sighting, same: boolean) => Promise<void>} */
async function giveAnswer(sighting, same) {
  const before = storedAnswers();
  const given = query.answers.get(sighting.cluster);
  if (given === undefined && sighting.confirmed === same) return withdrawEarlier(sighting);
  if (given === same) query.answers.delete(sighting.cluster);
  else query.answers.set(sighting.cluster, same);
  ticks.delete(sighting.cluster);
  const after = storedAnswers();
  for (const [pair, each] of before) if (!after.has(pair)) await withdraw(each);
  for (const [pair, each] of after) {
    if (before.get(pair)?.same !== each.same) await request("answers", { json: { ...each, reason: reason() } });
  }
}

// Takes back what was said of a sighting and this person in an earlier search.
/** @type {(sighting: Sighting) => Promise<void>} */
async function withdrawEarlier(sighting) {
  /** @type {{answers: Answer[]}} */
  const { answers } = await read(`answers?${new URLSearchParams({ cluster: sighting.cluster, reason: reason() })}`);
  const theirs = new Set([query.cluster, ...matches.filter((each) => each.likely).map((each) => each.cluster)]);
  /** @type {(answer: Answer) => string} */
  const otherOf = (each) => (each.first === sighting.cluster ? each.second : each.first);
  for (const each of answers) if (each.same === sighting.confirmed && theirs.has(otherOf(each))) await withdraw(each);
}

// Pressing an answer again takes it back.
/** @type {(sighting: Sighting) => HTMLElement[]} */
function answerButtons(sighting) {
  if (!mayAct || sighting.cluster === query.cluster) return [];
  /** @type {(same: boolean) => () => Promise<void>} */
  const send = (same) => async () => {
    const sent = answering.then(() => giveAnswer(sighting, same));
    answering = sent.catch(() => {});
    await sent;
    await show(view, true);
    cardOf(sighting.cluster)?.focus({ preventScroll: true });
  };
  const given = query.answers.get(sighting.cluster) ?? sighting.confirmed;
  return [true, false].map((same) =>
    button(same ? "Same" : "Different", send(same), { ariaPressed: String(given === same) }),
  );
}

/** @type {(format: string | undefined) => Promise<void>} */
async function exportTicked(format) {
  const clusters = inputs(".export:checked").map((box) => box.value);
  if (!clusters.length) return say("Tick Export on the sightings that you want.");
  const confirmed = clusters.filter((each) => query.answers.get(each));
  const more = format === "evidence" ? { confirmed, timezone: zone } : {};
  const blob = await (await request("exports", { json: { clusters, format, reason: reason(), ...more } })).blob();
  const link = make("a", {
    href: URL.createObjectURL(blob),
    download: { csv: "sightings.csv", sheet: "sightings.html" }[String(format)] ?? "evidence.zip",
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

const signIn = attempt(async (/** @type {string?} */ token) => {
  if (token) sessionStorage.setItem("token", token.trim());
  if (sessionStorage.getItem("token")) await show("search");
  else switchTo("");
});

function signInFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname);
  signIn(token);
}

/**
 * @template {keyof DocumentEventMap} Type
 * @param {EventTarget} target
 * @param {Type} type
 * @param {(event: DocumentEventMap[Type]) => unknown} work
 */
function handle(target, type, work) {
  target.addEventListener(type, (event) => {
    if (!["change", "paste", "reset"].includes(type)) event.preventDefault();
    attempt(work)(/** @type {DocumentEventMap[Type]} */ (event));
  });
}

handle(element("sign-in"), "submit", () => signIn(input("token").value));
handle(element("sign-out"), "click", () => {
  sessionStorage.clear();
  location.reload();
});
handle(element("picture"), "change", () => startWith(input("picture").files));
handle(element("filters"), "submit", () => show());
handle(element("filters"), "reset", () => new Promise(requestAnimationFrame).then(() => show()));
handle(element("more"), "click", () => {
  shown[view] = Math.min(MOST, 2 * shown[view]);
  return show(view, true);
});
handle(document, "paste", (event) => startWith(event.clipboardData?.files));
handle(document, "dragover", () => {});
handle(document, "drop", (event) => startWith(event.dataTransfer?.files));
for (const each of select("[data-view]")) handle(each, "click", () => show(each.dataset.view));
for (const each of select("[data-format]")) handle(each, "click", () => exportTicked(each.dataset.format));
window.onhashchange = signInFromAddress;
signInFromAddress();
