// The page's one state. Every change goes through `update`, after which the page is drawn from it.

import { href, parse } from "./address.js";
import { ApiError, UNREACHABLE } from "./api.js";

/** @import { Address, State } from "./types.js" */

/** @returns {State} */
const empty = () => ({
  address: parse(location.hash),
  status: null,
  isSigningIn: false,
  isConnected: true,
  isLoading: false,
  site: null,
  data: {},
  dialog: null,
  drafts: {},
  messages: {},
  pictures: {},
  lastDecision: null,
});

export let state = empty();
/** Counts sign-outs, so that work which was begun for one user never ends in another's page. */
export let session = 0;
/** Fires `change`, `address` and `refused`. */
export const events = new EventTarget();

/** @type {(change: Partial<State>) => void} */
export function update(change) {
  state = { ...state, ...change };
  events.dispatchEvent(new Event("change"));
}

export function reset() {
  session++;
  update(empty());
}

/** @type {(address: Partial<Address>) => void} */
export function go(address) {
  if (href(address) !== location.hash) history.pushState(null, "", href(address));
  events.dispatchEvent(new Event("address"));
}

/** @type {(place: string, text: string, isFault?: boolean) => void} */
export function say(place, text, isFault = false) {
  update({ messages: { ...state.messages, [place]: { text, isFault } } });
}

/** @type {(id: string, text: string) => void} */
export function draft(id, text) {
  update({ drafts: { ...state.drafts, [id]: text } });
}

/** @type {(role: "operator" | "admin") => boolean} */
export const may = (role) => state.status?.role === "admin" || state.status?.role === role;

/**
 * Runs work, and shows its failure at `place`. The work is given a test of whether its user is still there.
 * @param {string} place
 * @param {(isCurrent: () => boolean) => unknown} work
 * @returns {Promise<unknown>} the error, if there was one
 */
export async function attempt(place, work) {
  const begun = session;
  if (state.messages[place]?.text) say(place, "");
  try {
    await work(() => begun === session);
  } catch (error) {
    if (begun !== session) return error;
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 401) events.dispatchEvent(new Event("refused"));
    else say(place, error.message, true);
    if (error.status === UNREACHABLE) update({ isConnected: false });
    return error;
  }
}
