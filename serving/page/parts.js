// Pieces of the page. Everything from the server goes in as text, never as markup.

import { request } from "./api.js";

/** @import { Sighting } from "./api.js" */
/** @typedef {Node | string | false} Child */

const CROPS_SHOWN = 3;
const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const zone = times.resolvedOptions().timeZone;
/** @param {string} id of an element that index.html has */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (element(id));
/** @param {string} selector */
export const inputs = (selector) => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll(selector)]);
/** @param {string} selector */
export const select = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
/** @param {string} cluster */
export const cardOf = (cluster) => document.getElementById(`card-${cluster}`);
/** @type {(time: Date | string | number | null) => string} */
export const when = (time) => (time ? times.format(new Date(time)) : "–");
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== false));
  return made;
}

/** @type {(blob: Blob, alt: string, image?: HTMLImageElement) => HTMLImageElement} */
export function blobImage(blob, alt, image = make("img", { alt })) {
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => image.remove();
  image.src = URL.createObjectURL(blob);
  return image;
}

// Pictures are fetched as they come into view, so a long list does not flood the node.
const waiting = new IntersectionObserver(
  (entries) => {
    for (const entry of entries.filter((each) => each.isIntersecting)) {
      const target = /** @type {HTMLImageElement} */ (entry.target);
      waiting.unobserve(target);
      request(String(target.dataset.path)).then(
        async (response) => blobImage(await response.blob(), "", target),
        () => target.remove(),
      );
    }
  },
  { rootMargin: "300px" },
);

/** @type {(sighting: Sighting, most?: number) => HTMLImageElement[]} */
export function crops(sighting, most = CROPS_SHOWN) {
  const count = Math.min(sighting.crops, most);
  return Array.from({ length: count }, (_, place) => {
    const image = make("img", { alt: `Seen on ${sighting.camera}` });
    const number = Math.floor((place * sighting.crops) / count);
    image.dataset.path = `clusters/${encodeURIComponent(sighting.cluster)}/crops/${number}`;
    waiting.observe(image);
    return image;
  });
}

/** @type {(sighting: Sighting) => string} */
function chance({ score = 0, false_match_rate: rate = null }) {
  const similarity = `Similarity ${score.toFixed(2)}`;
  if (rate === null) return similarity;
  const share = rate < 0.01 ? "under 1%" : rate > 0.99 ? "over 99%" : `${Math.round(100 * rate)}%`;
  return `${similarity} · by chance in ${share} of searches`;
}

/** @type {(sighting: Sighting, ...actions: Child[]) => HTMLElement} */
export function card(sighting, ...actions) {
  return make(
    "li",
    { className: "card", tabIndex: -1, id: `card-${sighting.cluster}` },
    make("div", { className: "crops" }, ...crops(sighting)),
    make("h4", {}, sighting.camera),
    make("p", { className: "quiet" }, times.formatRange(new Date(sighting.start), new Date(sighting.end))),
    "score" in sighting && make("p", { className: "quiet" }, chance(sighting)),
    make("div", { className: "actions" }, ...actions),
  );
}

/** @type {(sightings: Sighting[]) => HTMLElement} */
export function timeline(sightings) {
  const first = Math.min(...sightings.map((each) => Date.parse(each.start)));
  const last = Math.max(...sightings.map((each) => Date.parse(each.end)));
  /** @type {(span: number) => string} */
  const percent = (span) => `${(100 * span) / Math.max(last - first, 1)}%`;
  const lanes = [
    ...Map.groupBy(
      sightings.toSorted((a, b) => a.start.localeCompare(b.start)),
      (each) => each.camera,
    ),
  ];
  /** @type {(each: Sighting) => HTMLElement} */
  const mark = (each) => {
    const label = `${each.camera}, ${when(each.start)}`;
    const made = make("button", { className: "mark", title: label, ariaLabel: label });
    made.onclick = () => cardOf(each.cluster)?.focus();
    made.style.left = percent(Date.parse(each.start) - first);
    made.style.width = percent(Date.parse(each.end) - Date.parse(each.start));
    return made;
  };
  return make(
    "div",
    { className: "timeline" },
    ...lanes.flatMap(([camera, seen]) => [
      make("span", {}, camera),
      make("div", { className: "lane" }, ...seen.map(mark)),
    ]),
    make("span"),
    make("div", { className: "ends quiet" }, make("span", {}, when(first)), make("span", {}, when(last))),
  );
}
