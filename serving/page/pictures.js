// Pictures from the node. They need the token, so they are fetched, and only as they come into view.

import { ApiError, request } from "./api.js";
import { h } from "./dom.js";

/** @import { View } from "./dom.js" */

const AT_ONCE = 4; // which leaves the browser connections for searches

/** @type {HTMLImageElement[]} */
const waiting = [];
let fetching = 0;

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((each) => each.isIntersecting)) {
      observer.unobserve(target);
      waiting.push(/** @type {HTMLImageElement} */ (target));
    }
    fetchSome();
  },
  { rootMargin: "300px" },
);

function fetchSome() {
  while (fetching < AT_ONCE && waiting.length) {
    const image = /** @type {HTMLImageElement} */ (waiting.shift());
    if (!image.isConnected) continue;
    fetching++;
    fill(image).finally(() => {
      fetching--;
      fetchSome();
    });
  }
}

/** @type {(image: HTMLImageElement) => Promise<void>} */
async function fill(image) {
  try {
    const blob = await (await request(String(image.dataset.path), { seconds: 10 })).blob();
    image.onload = () => URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(blob);
  } catch (error) {
    image.dataset.failed = error instanceof ApiError && !error.willPass ? "for-good" : "for-now";
  }
}

export function retryPictures() {
  for (const image of document.querySelectorAll("img[data-failed=for-now]")) {
    image.removeAttribute("data-failed");
    observer.observe(image);
  }
}

/** @type {(path: string, alt: string) => View} */
export const picture = (path, alt) =>
  h("img", { key: path.split("?")[0], alt, "data-path": path, drawn: observer.observe.bind(observer) });

/** @type {(url: string) => Blob} */
export const jpegOf = (url) =>
  new Blob([Uint8Array.from(atob(url.split(",")[1]), (each) => each.charCodeAt(0))], { type: "image/jpeg" });

/** @type {(blob: Blob, name: string) => void} */
export function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
