// Requests to the node, with the token, and the shapes of its answers.

/**
 * @typedef {object} Sighting A cluster. Those that a search found also have the fields from `score` on.
 * @property {string} cluster
 * @property {string} camera
 * @property {string} start
 * @property {string} end
 * @property {number} crops
 * @property {string | null} identity
 * @property {boolean} scene
 * @property {string | null} file
 * @property {number | null} offset_seconds
 * @property {number} [score]
 * @property {number | null} [false_match_rate]
 * @property {boolean} [likely]
 * @property {boolean | null} [confirmed]
 */
/** @typedef {{identity: string | null, likely: boolean, clusters: string[]}} Person */
/** @typedef {{verdict: "likely" | "possible" | "none", matches: Sighting[], people: Person[]}} SearchResponse */
/** @typedef {{first: string, second: string, same: boolean}} Answer */
/** @typedef {{box: string, picture: string}} DetectedPerson */
/** @typedef {{time: number, passed: boolean, reason: string, scores: Record<string, number>}} GateVerdict */
/**
 * @typedef {object} Site
 * @property {{camera: string, state: string, problem: string, last_frame: string?, last_sighting: string?}[]} cameras
 * @property {GateVerdict[]} learning
 * @property {{clusters: number, time: number, contradictions: string[]} | null} refinement
 * @property {Record<string, number>} scores
 * @property {Record<string, number>} base_scores
 */
/**
 * @typedef {object} Footage
 * @property {[number, number] | null} frame_size
 * @property {number[][]} boxes
 * @property {{url: string, start: string, whole: boolean} | null} clip
 * @property {string} problem
 */
/** @typedef {RequestInit & {json?: object}} Options */

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {{detail: string, people?: DetectedPerson[], image?: number}} body
   */
  constructor(status, body) {
    super(body.detail);
    this.status = status;
    this.people = body.people;
    this.image = body.image ?? 0;
  }
}

/** @type {(path: string, options?: Options) => Promise<Response>} */
export async function request(path, { json, ...options } = {}) {
  const headers = new Headers({ Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token") ?? "")}` });
  if (json) {
    headers.set("Content-Type", "application/json");
    options = { method: "POST", body: JSON.stringify(json) };
  }
  const response = await fetch(`v1/${path}`, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  throw new ApiError(response.status, body);
}

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const read = async (path, options) => (await request(path, options)).json();
