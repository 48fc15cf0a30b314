// The filter by camera and time. It is part of the address, and always in sight while it is on.

import { h } from "../dom.js";
import { draft, go, say, state } from "../state.js";
import { filterInWords, localField } from "../words.js";
import { button, closeDialog, dialog, field, form, link, message, opens } from "./parts.js";

const FIRST_PAGE = { page: 0, after: "" };

export const isFiltered = () => Boolean(filterInWords(state.address));
export const filterButton = () => button("Filter", opens({ kind: "filter" }), { key: "filter" });

export function filterNote() {
  const cleared = { ...state.address, ...FIRST_PAGE, cameras: [], since: "", until: "" };
  return (
    isFiltered() &&
    h("p", { id: "filtering" }, `Only sightings ${filterInWords(state.address)}. `, link("Clear the filter", cleared))
  );
}

/** @type {(camera: string) => boolean} */
function isChosen(camera) {
  const drafted = state.drafts[`camera ${camera}`];
  return drafted === undefined ? state.address.cameras.includes(camera) : Boolean(drafted);
}

/** @type {(name: "since" | "until") => string} */
function chosenTime(name) {
  const typed = state.drafts[name];
  if (typed === undefined) return state.address[name];
  const wholeMinute = name === "until" ? 59_999 : 0; // "to 10:05" takes in that minute
  return typed && new Date(new Date(typed).getTime() + wholeMinute).toISOString();
}

export function filterDialog() {
  const names = [...new Set([...(state.site?.cameras.map((each) => each.camera) ?? []), ...state.address.cameras])];
  const apply = () => {
    const [since, until, cameras] = [chosenTime("since"), chosenTime("until"), names.filter(isChosen)];
    if (since && until && since > until) return say("dialog", "From is later than To. Change one of them.", true);
    closeDialog();
    go({ ...state.address, ...FIRST_PAGE, cameras, since, until });
  };
  /** @type {(camera: string) => import("../dom.js").View} */
  const choice = (camera) => {
    const onchange = () => draft(`camera ${camera}`, isChosen(camera) ? "" : "chosen");
    return h(
      "label",
      { class: "tick", key: camera },
      h("input", { type: "checkbox", checked: isChosen(camera), onchange }),
      camera,
    );
  };
  const limits = { type: "datetime-local", min: "1970-01-02T00:00", max: "9998-12-31T00:00" };
  return dialog(
    "Filter",
    form(
      apply,
      {},
      h("fieldset", {}, h("legend", {}, "Cameras (all, if none is ticked)"), names.map(choice)),
      h(
        "div",
        { class: "row" },
        field("since", "From", { ...limits, value: localField(state.address.since) }),
        field("until", "To", { ...limits, value: localField(state.address.until) }),
      ),
      message("dialog"),
      h("button", { class: "main" }, "Apply"),
    ),
  );
}
