// Descriptions of elements, and bringing the document into line with them. Text is never read as markup.
//
// Elements are changed in place, so focus, scrolling and loaded pictures last through a redraw.

/** @typedef {{tag: string, props: Record<string, unknown>, children: (View | string)[]}} View */
/** @typedef {View | string | number | boolean | null | undefined} Child */
/** @typedef {Element & {props?: Record<string, unknown>}} Drawn */

const SVG = "http://www.w3.org/2000/svg";
const LIVE_PROPERTIES = ["value", "checked"]; // which the user changes, and an attribute does not reach

/**
 * Props are attributes, apart from handlers (onclick), `key`, `style` (an object), and `drawn`, which is called with a
 * new element once it is in the document.
 * @type {(tag: string, props?: Record<string, unknown>, ...children: (Child | Child[])[]) => View}
 */
export function h(tag, props = {}, ...children) {
  const kept = children.flat().filter((each) => each || each === 0);
  return { tag, props, children: kept.map((each) => (typeof each === "object" && each ? each : String(each))) };
}

/** @type {(view: {props?: Record<string, unknown>}) => unknown} */
const keyOf = ({ props }) => props?.key ?? props?.id;

/** @type {(element: Drawn, props: Record<string, unknown>) => void} */
function setProps(element, props) {
  const before = element.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (name === "style") Object.assign(/** @type {HTMLElement} */ (element).style, value);
    else if (LIVE_PROPERTIES.includes(name)) {
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? "");
    } else if (value === before[name] || ["key", "drawn"].includes(name)) continue;
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.props = props;
}

/** @type {(node: ChildNode, view: View | string) => boolean} */
function fits(node, view) {
  if (typeof view === "string") return node instanceof Text;
  return node instanceof Element && node.localName === view.tag && keyOf(/** @type {Drawn} */ (node)) === keyOf(view);
}

/** @type {(parent: Element, views: (View | string)[], created: Drawn[]) => void} */
function patch(parent, views, created) {
  const spare = [...parent.childNodes];
  const nodes = views.map((view) => {
    const place = spare.findIndex((node) => fits(node, view));
    if (place >= 0) return spare.splice(place, 1)[0];
    if (typeof view === "string") return new Text();
    const isSvg = view.tag === "svg" || parent.namespaceURI === SVG;
    const element = isSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
    created.push(element);
    return element;
  });
  for (const node of spare) node.remove();
  nodes.forEach((node, place) => {
    const view = views[place];
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
    if (typeof view !== "string") {
      patch(/** @type {Element} */ (node), view.children, created);
      setProps(/** @type {Element} */ (node), view.props);
    } else if (node.textContent !== view) node.textContent = view;
  });
}

/** @type {Element | null} What had the focus before a dialog took it. */
let opener = null;

/**
 * Where the focus should go if its element is taken away: to the card that takes its place, or back from a dialog.
 * @type {(focused: Element) => () => Element | null | undefined}
 */
function heirOf(focused) {
  const card = focused.closest(".card");
  const group = card?.closest("[data-cards]")?.id;
  const cards = () => (group ? [...document.querySelectorAll(`#${group} .card`)] : []);
  const place = card ? cards().indexOf(card) : -1;
  const isInDialog = Boolean(focused.closest("dialog"));
  if (!isInDialog) opener = focused;
  return () => (isInDialog ? (document.querySelector("dialog button") ?? opener) : (cards()[place] ?? cards().at(-1)));
}

const firstCardInView = () =>
  scrollY > 0 ? [...document.querySelectorAll(".card")].find((each) => each.getBoundingClientRect().top >= 0) : null;

/** @type {(views: Child[]) => void} */
export function draw(views) {
  const focused = document.activeElement;
  const heir = focused && focused !== document.body ? heirOf(focused) : null;
  /** @type {Drawn[]} */
  const created = [];
  patch(document.body, h("body", {}, views).children, created);
  for (const element of created) {
    const drawn = element.props?.drawn;
    if (drawn instanceof Function) drawn(element);
  }
  if (heir && document.activeElement === document.body) {
    const target = [focused, heir(), firstCardInView(), document.querySelector("main h1")].find(
      (each) => each?.isConnected && each.checkVisibility(),
    );
    /** @type {HTMLElement | undefined} */ (target)?.focus({ preventScroll: true });
  }
}
