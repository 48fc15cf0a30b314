// The sightings that wait for a yes or a no: a search's matches, or one identity's whole timeline.

import { confirmed, decide, play, undo } from "../casework.js";
import { h } from "../dom.js";
import { MOST_MATCHES, PAGE } from "../loading.js";
import { may, state } from "../state.js";
import { counted } from "../words.js";
import { filterButton, filterNote, isFiltered } from "./filter.js";
import { button, card, cards, link, message, named, pager, quiet } from "./parts.js";

/** @import { Child, View } from "../dom.js" */
/** @import { Case, Search, Sighting, Timeline } from "../types.js" */

/** @type {(event: KeyboardEvent, sighting: Sighting) => void} */
function onKey(event, sighting) {
  const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#review .card")]);
  const place = all.indexOf(/** @type {HTMLElement} */ (event.currentTarget));
  /** @type {Record<string, () => unknown>} */
  const keys = {
    arrowleft: () => all[place - 1]?.focus(),
    arrowright: () => all[place + 1]?.focus(),
    p: () => play(sighting),
    ...(may("operator") && { y: () => decide([sighting], true), n: () => decide([sighting], false), u: undo }),
  };
  const act = keys[event.key.toLowerCase()];
  const isHeldDown = event.repeat && !event.key.startsWith("Arrow"); // which must not answer for a row of people
  if (!act || isHeldDown || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
}

/** @type {(sighting: Sighting) => View} */
function undecidedCard(sighting) {
  const { identity, confirmed: before } = sighting;
  const decided = state.data.case?.decisions.find((each) => each.cluster === sighting.cluster)?.same;
  /** @type {(same: boolean) => View} */
  const answer = (same) =>
    button(same ? "Yes" : "No", () => decide([sighting], decided === same ? null : same), {
      class: same ? "yes" : "no",
      "aria-pressed": String(decided === same),
    });
  return card(
    sighting,
    { tabindex: 0, onkeydown: (/** @type {KeyboardEvent} */ event) => onKey(event, sighting) },
    typeof before === "boolean" &&
      quiet(before ? "Joined to this person before" : "Told apart from this person before"),
    may("operator") && h("div", { class: "actions answers" }, answer(true), answer(false)),
    identity &&
      !state.address.identity &&
      link("Whole timeline", { ...state.address, identity, page: 0 }, { class: "small" }),
  );
}

/** @type {(search: Search) => string} */
function verdict({ verdict, matches, coverage }) {
  const [where, other] = [isFiltered() ? " within the filter" : "", confirmed().length ? "other " : ""];
  if (coverage?.clusters) {
    const { described, clusters } = coverage;
    const share = described < clusters ? `${described.toLocaleString()} of the ` : "All ";
    const rest = described < clusters ? " The rest are still being prepared, newest first." : "";
    return `${share}${counted(clusters, "sighting")}${where} were compared.${rest} Pick the right person, and the case goes on from them.`;
  }
  if (!matches.length) return `There are no ${other}sightings${where} to show.`;
  if (verdict === "likely") return `There are likely matches${where}. They are guesses until someone confirms them.`;
  if (verdict === "none")
    return `Nobody ${other && "else "}like this was seen${where}. A poor picture or other clothes can hide someone.`;
  const untold = state.status?.calibrated ? "" : " The site is too small, or its model too new, to tell.";
  return `No ${other}match is sure${where}, and the person cannot be ruled out.${untold}`;
}

/** @type {(title: string, sightings: Sighting[]) => View[]} */
const group = (title, sightings) =>
  sightings.length ? [h("h2", { key: `${title} title` }, title), cards(sightings.map(undecidedCard), title)] : [];

/** @type {(search: Search, news: Sighting[]) => Child[]} */
function matches(search, news) {
  const { page } = state.address;
  const listed = search.matches.filter((each) => !news.some(({ cluster }) => cluster === each.cluster));
  const rest =
    search.by === "text"
      ? "Closest to the description"
      : search.verdict === "none"
        ? "Closest, but probably other people"
        : "Possible";
  const asked = Math.min(MOST_MATCHES, PAGE * (page + 1));
  const isFull = search.matches.length >= asked || state.isLoading;
  return [
    ...group(
      "Likely",
      listed.filter((each) => each.likely),
    ),
    ...group(
      rest,
      listed.filter((each) => !each.likely),
    ),
    isFull &&
      asked < MOST_MATCHES &&
      link("Show more", { ...state.address, page: page + 1 }, { class: "button", key: "more" }),
    isFull && asked === MOST_MATCHES && quiet(`These are the best ${MOST_MATCHES}. Use the filter to see others.`),
  ];
}

/** @type {(timeline: Timeline) => Child[]} */
function timeline({ clusters, kept, total }) {
  const first = PAGE * state.address.page;
  const open = clusters.filter(({ cluster }) => !state.data.case?.decisions.some((each) => each.cluster === cluster));
  const hidden = kept < total ? ` The filter hides ${(total - kept).toLocaleString()} more.` : "";
  const shown = kept > PAGE && clusters.length ? ` These are ${first + 1} to ${first + clusters.length}.` : "";
  return [
    h("h2", { key: "timeline" }, "Whole timeline"),
    quiet(`${counted(kept, "sighting")} that the model groups as one person, in time order.${shown}${hidden}`),
    cards(clusters.map(undecidedCard)),
    may("operator") &&
      open.length > 1 &&
      button(`Yes to the ${open.length} above that have no answer`, () => decide(open, true), { key: "all" }),
    pager(state.address.page, first + PAGE < kept),
  ];
}

function lastDecision() {
  const last = state.lastDecision;
  const words =
    last &&
    `${last.same === null ? "Withdrawn" : last.same ? "Confirmed" : "Ruled out"}: ${last.sightings.length > 1 ? counted(last.sightings.length, "sighting") : named(last.sightings[0])}`;
  return h("div", { id: "last-decision", role: "status" }, last && [h("span", {}, words), button("Undo", undo)]);
}

/** @type {(found: Case, note: Child) => View} */
export function review(found, note) {
  const { address, data } = state;
  const back = link("Back to the matches", { ...address, identity: "", page: 0 }, { class: "button" });
  return h(
    "section",
    { id: "review", "data-cards": true },
    h(
      "div",
      { class: "bar", key: "top" },
      address.identity
        ? back
        : h(
            "p",
            { id: "verdict", role: "status" },
            data.search ? verdict(data.search) : state.isLoading && "Searching…",
          ),
      filterButton(),
    ),
    filterNote(),
    message("view"),
    note,
    !address.identity && group("New since you began looking", found.new),
    address.identity ? data.timeline && timeline(data.timeline) : data.search && matches(data.search, found.new),
    may("operator") &&
      h(
        "p",
        { class: "quiet keys", key: "keys" },
        "On a sighting: Y for yes, N for no, U to undo, P to play, and the arrows to move.",
      ),
    lastDecision(),
  );
}
