// The browser's address, as in #/case/ID?cameras=door&page=1, to and from an Address.

/** @import { Address } from "./types.js" */

const VIEWS = ["start", "case", "cases", "recent", "site"];

/** @type {Address} */
export const START = {
  view: "start",
  id: "",
  tab: "review",
  cameras: [],
  since: "",
  until: "",
  identity: "",
  page: 0,
  after: "",
};

/** @type {(text: string | null) => string} */
const validTime = (text) => (text && Date.parse(text) >= 0 ? new Date(text).toISOString() : "");

/** @type {(hash: string) => Address} */
export function parse(hash) {
  const [path, query] = hash.replace(/^#\/?/, "").split("?");
  const [view, id = ""] = path.split("/");
  const given = new URLSearchParams(query);
  if (!VIEWS.includes(view) || (view === "case" && !/^\w+$/.test(id))) return START;
  return {
    view,
    id,
    tab: ["route", "ruled-out"].find((each) => each === given.get("tab")) ?? START.tab,
    cameras: given.getAll("cameras"),
    since: validTime(given.get("since")),
    until: validTime(given.get("until")),
    identity: given.get("identity") ?? "",
    page: Math.max(0, Number.parseInt(given.get("page") ?? "", 10) || 0),
    after: given.get("after") ?? "",
  };
}

/** @type {(address: Partial<Address>) => string} */
export function href(address) {
  const { view, id, ...rest } = { ...START, ...address };
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(rest)) {
    if (value === START[/** @type {keyof Address} */ (name)]) continue;
    for (const each of [value].flat()) query.append(name, String(each));
  }
  return `#/${[view, id].filter(Boolean).join("/")}${query.size ? `?${query}` : ""}`;
}

/** @type {(address: Address) => string[][]} The fields that the API takes for it. */
export function filterFields({ cameras, since, until }) {
  const times = Object.entries({ since, until }).filter(([, time]) => time);
  return [...cameras.map((camera) => ["cameras", camera]), ...times];
}
