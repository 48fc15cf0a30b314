// Pieces that several views share.

import { href } from "../address.js";
import { clusterPath } from "../api.js";
import { play, reason } from "../casework.js";
import { h } from "../dom.js";
import { picture } from "../pictures.js";
import { draft, state, update } from "../state.js";
import { lasting, when } from "../words.js";

/** @import { Child, View } from "../dom.js" */
/** @import { Address, Dialog, Sighting } from "../types.js" */
/** @typedef {Record<string, unknown>} Props */

/** @type {(label: Child | Child[], act: () => unknown, props?: Props) => View} */
export function button(label, act, props = {}) {
  // The second half of a double click would land on whatever has moved under the pointer.
  const onclick = (/** @type {MouseEvent} */ event) => void (event.detail < 2 && act());
  return h("button", { type: "button", onclick, ...props }, label);
}

/** @type {(label: Child | Child[], address: Partial<Address>, props?: Props) => View} */
export const link = (label, address, props = {}) => h("a", { href: href(address), ...props }, label);
/** @type {(text: string) => View} It takes the focus when there is nowhere better for that. */
export const heading = (text) => h("h1", { tabindex: -1 }, text);
/** @type {(...text: Child[]) => View} */
export const quiet = (...text) => h("p", { class: "quiet" }, text);
/** @type {(dialog: Dialog) => () => void} */
export const opens = (dialog) => () => update({ dialog, messages: {} });

export function closeDialog() {
  const { "start-reason": given = "", text = "" } = state.drafts; // these were typed under the dialog
  const messages = { ...state.messages, dialog: { text: "", isFault: false } };
  update({ dialog: null, drafts: { "start-reason": given, text }, messages });
}

/** @type {(place: string) => View} It is always there, or a screen reader would miss what comes into it. */
export function message(place) {
  const { text = "", isFault = false } = state.messages[place] ?? {};
  return h("p", { key: `message-${place}`, role: "status", class: isFault ? "message fault" : "message" }, text);
}

const submitting = new WeakSet();

/** @type {(submit: () => unknown, props: Props, ...children: (Child | Child[])[]) => View} */
export function form(submit, props, ...children) {
  /** @param {Event & {target: Element}} event */
  const onsubmit = async (event) => {
    const { target } = event;
    event.preventDefault();
    if (submitting.has(target)) return;
    submitting.add(target);
    try {
      await submit();
    } finally {
      submitting.delete(target);
    }
  };
  return h("form", { onsubmit, ...props }, ...children);
}

/** @type {(id: string, label: string, props?: Props & {value?: string}) => View} `value` holds until it is typed in. */
export function field(id, label, { value = "", ...props } = {}) {
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => draft(id, target.value);
  return h(
    "label",
    { key: id },
    label,
    h("input", { id, value: state.drafts[id] ?? value, oninput, autocomplete: "off", ...props }),
  );
}

/** @type {(id: string, label: string, chosen: (files: File[]) => void) => View} */
export function fileButton(id, label, chosen) {
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => {
    const files = [...(target.files ?? [])];
    target.value = ""; // or choosing the same file again would be no change
    chosen(files);
  };
  return h(
    "label",
    { class: "button file" },
    label,
    h("input", { id, type: "file", accept: "image/*,.heic", multiple: true, onchange }),
  );
}

/** @type {(sighting: Pick<Sighting, "cluster" | "crops">, most?: number) => View} */
export function crops({ cluster, crops: held }, most = 2) {
  const count = Math.min(held, most);
  const numbers = Array.from({ length: count }, (_, place) => Math.floor(((place + 0.5) * held) / count));
  return h(
    "span",
    { class: "crops" },
    numbers.map((number) => picture(clusterPath(cluster, `crops/${number}`, reason()), "")),
  );
}

/** @type {(sighting: Sighting) => string} */
export const named = (sighting) => `${sighting.camera}, ${when(sighting.start)}`;

/** @type {(sighting: Sighting, props: Props, ...below: (Child | Child[])[]) => View} */
export function card(sighting, props, ...below) {
  const seconds = (Date.parse(sighting.end) - Date.parse(sighting.start)) / 1000;
  return h(
    "li",
    {
      class: "card",
      key: sighting.cluster,
      "data-cluster": sighting.cluster,
      tabindex: -1,
      "aria-label": named(sighting),
      ...props,
    },
    button([crops(sighting), h("span", { class: "play", "aria-hidden": "true" }, "▶")], () => play(sighting), {
      class: "cover",
      "aria-label": `Play: ${named(sighting)}`,
    }),
    h("div", { class: "where" }, h("p", { class: "place" }, sighting.camera), quiet(lasting(Math.max(1, seconds)))),
    quiet(when(sighting.start)),
    ...below,
    state.messages[`card-${sighting.cluster}`]?.text && message(`card-${sighting.cluster}`),
  );
}

/** @type {(cards: View[], key?: string) => View} */
export const cards = (list, key) => h("ul", { class: "cards", key }, list);

/** @type {(title: string, ...children: (Child | Child[])[]) => View} */
export function dialog(title, ...children) {
  /** @param {HTMLDialogElement} element */
  const drawn = (element) => element.showModal();
  return h(
    "dialog",
    { key: title, "aria-labelledby": "dialog-title", drawn, onclose: closeDialog },
    h("div", { class: "bar" }, h("h2", { id: "dialog-title" }, title), button("Close", closeDialog)),
    ...children,
  );
}

/** @type {(page: number, hasMore: boolean, words?: string[]) => Child} */
export function pager(page, hasMore, [back, on] = ["Earlier", "Later"]) {
  return (
    (page > 0 || hasMore) &&
    h(
      "nav",
      { class: "bar", "aria-label": "Pages" },
      page > 0 && link(back, { ...state.address, page: page - 1 }, { class: "button", key: "back" }),
      hasMore && link(on, { ...state.address, page: page + 1 }, { class: "button", key: "on" }),
    )
  );
}
