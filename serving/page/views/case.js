// A case: who is being looked for and why, the route so far, and what can be done with it.

import { href } from "../address.js";
import { addPictures, confirmed, copy, decide, giveReason, startWithPictures, stopWatching } from "../casework.js";
import { h } from "../dom.js";
import { may, state } from "../state.js";
import { counted, lasting, when } from "../words.js";
import { button, card, cards, crops, field, fileButton, form, heading, link, message, opens, quiet } from "./parts.js";
import { review } from "./review.js";

/** @import { Child, View } from "../dom.js" */
/** @import { Case, CaseSummary, Sighting } from "../types.js" */

/** @type {(summary: CaseSummary) => View} */
function query({ id, text, reason, who, cover }) {
  const pictures = state.pictures[id];
  const save = () => giveReason(state.drafts.reason ?? reason);
  const readonly = !may("operator") && who !== state.status?.who;
  return h(
    "div",
    { id: "query" },
    pictures &&
      h(
        "span",
        { class: "crops" },
        pictures.crops.slice(0, 2).map((src) => h("img", { src, alt: "The person searched for" })),
      ),
    !pictures && cover && crops({ cluster: cover, crops: 1 }),
    h(
      "div",
      { key: "about" },
      heading(text ? `“${text}”` : `Opened by ${who}`),
      form(
        save,
        {},
        field("reason", "Reason, for the log", { value: reason, maxlength: 500, readonly, onchange: save }),
      ),
      message("reason"),
    ),
  );
}

/** @type {(summary: CaseSummary) => View} */
function actions({ id, reason, watch }) {
  const [pictures, sightings] = [state.pictures[id], confirmed()];
  const chooseAgain = () => startWithPictures("query", pictures.files, reason, "choose");
  const address = `${location.origin}${location.pathname}${href(state.address)}`;
  return h(
    "div",
    { class: "actions", id: "case-actions" },
    pictures && !sightings.length && button("Choose someone else", chooseAgain, { key: "again" }),
    may("operator") &&
      sightings.length > 0 && [
        button(`Export ${sightings.length.toLocaleString()}`, opens({ kind: "export", sightings }), { key: "export" }),
        !watch && button("Keep looking", opens({ kind: "watch" }), { key: "watch" }),
        may("admin") && button("Erase…", opens({ kind: "erase", sightings }), { key: "erase", class: "danger" }),
      ],
    button("Copy link", () => copy("query", address), { key: "link" }),
  );
}

/** @type {(summary: CaseSummary) => Child} */
function watching({ watch }) {
  if (!watch || Date.parse(watch.until) < Date.now()) return null;
  return h(
    "div",
    { id: "watching", class: "bar" },
    h("p", {}, `Looking out until ${when(watch.until)}, for ${watch.who}: ${watch.reason}`),
    may("operator") && button("Stop looking", stopWatching),
    message("watch"),
  );
}

/** @type {(sighting: Sighting, ...above: Child[]) => View} */
function decidedCard(sighting, ...above) {
  return card(
    sighting,
    {},
    ...above,
    quiet(`${sighting.same ? "Confirmed" : "Ruled out"} by ${sighting.who}`),
    may("operator") &&
      h(
        "div",
        { class: "actions" },
        button("Withdraw", () => decide([sighting], null)),
      ),
  );
}

/** @type {(sighting: Sighting, before: Sighting | undefined) => Child} */
function step(sighting, before) {
  if (!before) return h("p", { class: "step" }, "First seen");
  const gap = (Date.parse(sighting.start) - Date.parse(before.end)) / 1000;
  const time = gap < 0 ? "At the same time" : gap < 1 ? "Straight after" : `${lasting(gap)} later`;
  return h("p", { class: "step" }, before.camera === sighting.camera ? time : `${time}, from ${before.camera}`);
}

function route() {
  const sightings = confirmed();
  const cameras = counted(new Set(sightings.map((each) => each.camera)).size, "camera");
  return h(
    "section",
    { id: "route", "data-cards": true },
    h("h2", {}, "Route"),
    sightings.length
      ? [
          quiet(`${counted(sightings.length, "confirmed sighting")} on ${cameras}, in time order.`),
          h(
            "ol",
            { class: "cards" },
            sightings.map((each, place) => decidedCard(each, step(each, sightings[place - 1]))),
          ),
        ]
      : quiet("Sightings that are confirmed form the person's route here."),
  );
}

/** @type {(rejected: Sighting[]) => View} */
const ruledOut = (rejected) =>
  h(
    "section",
    { id: "ruled-out", "data-cards": true },
    h("h2", {}, "Ruled out"),
    rejected.length ? cards(rejected.map((each) => decidedCard(each))) : quiet("Nobody has been ruled out."),
  );

function missingPicture() {
  return h(
    "div",
    { class: "bar", key: "missing" },
    quiet("Pictures are not stored, so this is what the picture found. Confirm a sighting to go on from it."),
    fileButton("picture", "Add the picture again", addPictures),
  );
}

export function caseView() {
  const { address, data } = state;
  if (!data.case) return [heading(state.isLoading ? "Opening the case…" : "Case"), message("view")];
  const rejected = data.case.decisions.filter((each) => !each.same);
  const tabs = {
    review: "To review",
    route: `Route (${confirmed().length})`,
    "ruled-out": `Ruled out (${rejected.length})`,
  };
  /** @type {(entry: string[]) => View} */
  const tabLink = ([tab, name]) => link(name, { ...address, tab }, { "aria-current": tab === address.tab && "page" });
  return [
    h("div", { class: "bar", key: "top" }, query(data.case.case), actions(data.case.case)),
    message("query"),
    watching(data.case.case),
    h("nav", { class: "tabs", "aria-label": "Parts of the case" }, Object.entries(tabs).map(tabLink)),
    message("decision"),
    h(
      "div",
      { id: "work", class: address.tab },
      address.tab === "review" && review(data.case, data.search?.by === "leads" && missingPicture()),
      address.tab === "ruled-out" && ruledOut(rejected),
      route(),
    ),
  ];
}
