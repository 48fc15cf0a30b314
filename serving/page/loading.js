// Loading what the address asks for.

import { filterFields, parse } from "./address.js";
import { ApiError, read } from "./api.js";
import { jpegOf } from "./pictures.js";
import { attempt, state, update } from "./state.js";

/** @import { Address, Case, Data, HourCount, Search } from "./types.js" */

export const PAGE = 24;
export const MOST_MATCHES = 960;

let latest = 0; // numbers the loads, so that a late answer to an earlier one is dropped
let shouldRetry = false;

/** @type {(address: Address, ...more: (string | number)[][]) => URLSearchParams} */
const fields = (address, ...more) =>
  new URLSearchParams([...filterFields(address), ...more.map((each) => each.map(String))]);

/** @type {(address: Address) => Promise<Search>} */
function search(address) {
  const body = new FormData();
  const limit = Math.min(MOST_MATCHES, PAGE * (address.page + 1));
  for (const [name, value] of fields(address, ["case", address.id], ["limit", limit])) body.append(name, value);
  for (const crop of state.pictures[address.id]?.crops ?? []) {
    body.append("image", jpegOf(crop));
    body.append("box", "whole");
  }
  return read("search", { body });
}

/** @type {Record<string, (address: Address, show: (data: Data) => void) => Promise<void>>} */
const LOADERS = {
  async start() {},
  async case(address, show) {
    /** @type {Case} */
    const found = await read(`cases/${address.id}`);
    show({ case: found });
    if (!address.identity) return show({ search: await search(address) });
    const query = fields(address, ["limit", PAGE], ["offset", PAGE * address.page], ["reason", found.case.reason]);
    show({ timeline: await read(`identities/${encodeURIComponent(address.identity)}?${query}`) });
  },
  async cases({ page }, show) {
    show({ cases: await read(`cases?limit=${PAGE}&offset=${PAGE * page}`) });
  },
  async recent(address, show) {
    const query = fields(address, ["limit", 2 * PAGE], ...(address.after ? [["after", address.after]] : []));
    show({ recent: await read(`clusters?${query}`) });
  },
  async site(_, show) {
    show({ hours: /** @type {{hours: HourCount[]}} */ (await read("activity")).hours });
    show({ contradictions: await read("contradictions") });
  },
};

/** Loads the address again. What is shown stays until the new has come. */
export async function load() {
  const turn = ++latest;
  const { address } = state;
  update({ isLoading: true });
  const error = await attempt("view", async (isCurrent) => {
    /** @type {(data: Data) => void} */
    const show = (data) => {
      if (isCurrent() && turn === latest) update({ data: { ...state.data, ...data } });
    };
    try {
      await LOADERS[address.view](address, show);
    } catch (error) {
      if (turn === latest) throw error;
    }
  });
  if (turn !== latest) return;
  shouldRetry = error instanceof ApiError && error.willPass;
  update({ isLoading: false, data: error instanceof ApiError && error.status === 404 ? {} : state.data });
}

/** Drops a load that is under way, as its answer is about to be out of date. */
export function cancelLoad() {
  latest++;
}

export const loadFailedForNow = () => shouldRetry;

export function followAddress() {
  const [before, address] = [state.address, parse(location.hash)];
  const isSamePlace = before.view === address.view && before.id === address.id;
  const isSameList =
    isSamePlace &&
    before.identity === address.identity &&
    String(filterFields(before)) === String(filterFields(address));
  const isSamePage = isSameList && before.page === address.page && before.after === address.after;
  const isLongerList = isSameList && address.view === "case" && !address.identity;
  if (!isSamePlace) update({ address, data: {}, dialog: null, drafts: {}, messages: {}, lastDecision: null });
  else update({ address, dialog: null, data: isSamePage || isLongerList ? state.data : { case: state.data.case } });
  if (!(isSamePage || isLongerList)) scrollTo(0, 0);
  if (state.status && !(isSamePage && before.tab !== address.tab)) load();
}
