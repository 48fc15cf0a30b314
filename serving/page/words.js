// Times, counts and filters in words. Times are in the browser's zone.

/** @import { Address } from "./types.js" */

const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const zone = times.resolvedOptions().timeZone;
/** @type {(time: string | number | null) => string} */
export const when = (time) => (time ? times.format(new Date(time)) : "–");
/** @type {(time: string) => string} */
export const clock = (time) => new Date(time).toLocaleTimeString(undefined, { timeStyle: "short" });
/** @type {(count: number, noun: string, plural?: string) => string} */
export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString()} ${count === 1 ? noun : plural}`;

/** @type {(seconds: number) => string} */
export function lasting(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : counted(Math.round(seconds / 86400), "day");
}

/** @type {(address: Address) => string} Empty if there is no filter. */
export function filterInWords({ cameras, since, until }) {
  const parts = [
    cameras.length && `on ${cameras.join(" or ")}`,
    since && `from ${when(since)}`,
    until && `until ${when(until)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** @type {(time: string) => string} As a datetime-local field holds it. */
export function localField(time) {
  if (!time) return "";
  const moment = new Date(time);
  return new Date(moment.getTime() - 60_000 * moment.getTimezoneOffset()).toISOString().slice(0, 16);
}
