// The list of cases, and the newest sightings.

import { openCase } from "../casework.js";
import { h } from "../dom.js";
import { may, state } from "../state.js";
import { counted, when } from "../words.js";
import { filterButton, filterNote, isFiltered } from "./filter.js";
import { button, card, cards, crops, heading, link, message, pager, quiet } from "./parts.js";

/** @import { View } from "../dom.js" */
/** @import { CaseSummary, Sighting } from "../types.js" */

/** @type {(summary: CaseSummary) => View} */
function caseRow({ id, who, reason, text, updated, confirmed, cover, watch, new: news }) {
  return h(
    "li",
    { key: id },
    cover ? crops({ cluster: cover, crops: 1 }) : h("span", { class: "crops" }),
    h(
      "div",
      {},
      link(reason || text || "No reason given", { view: "case", id }),
      quiet(`${who} · ${when(updated)} · ${counted(confirmed, "confirmed sighting")}`),
      watch && h("p", { class: "live" }, `Looking out until ${when(watch.until)}, for ${watch.who}: ${watch.reason}`),
      news > 0 && h("p", { class: "place" }, counted(news, "new sighting")),
    ),
  );
}

export function casesView() {
  const listed = state.data.cases;
  return [
    heading(may("admin") ? "Everyone's cases" : "Your cases"),
    message("view"),
    listed &&
      !listed.cases.length &&
      h("p", {}, "There are none. ", link("Find someone", { view: "start" }), " to begin one."),
    listed && h("ul", { id: "cases" }, listed.cases.map(caseRow)),
    listed && pager(state.address.page, listed.more, ["Newer", "Older"]),
  ];
}

/** @type {(sighting: Sighting) => View} */
function recentCard(sighting) {
  const find = () => openCase(`card-${sighting.cluster}`, { cluster: sighting.cluster, reason: "" });
  return card(sighting, {}, h("div", { class: "actions" }, button("Find this person", find)));
}

export function recentView() {
  const { address, data } = state;
  const { clusters = [], next = null } = data.recent ?? {};
  const end = clusters.length
    ? "These are the oldest."
    : `There are no sightings${isFiltered() ? " within the filter" : " yet"}.`;
  return [
    h("div", { class: "bar" }, heading("Recent sightings"), filterButton()),
    filterNote(),
    message("view"),
    h("div", { id: "recent", "data-cards": true }, cards(clusters.map(recentCard))),
    h(
      "nav",
      { class: "bar", "aria-label": "Pages" },
      address.after && link("Newest", { ...address, after: "" }, { class: "button", key: "newest" }),
      next ? link("Older", { ...address, after: next }, { class: "button", key: "older" }) : data.recent && quiet(end),
    ),
  ];
}
