// The shapes of the node's answers, and of the page's state.

/**
 * @typedef {object} Sighting A cluster. A match also has `likely`, and a decision has `same`, `who` and `time`.
 * @property {string} cluster
 * @property {string} camera
 * @property {string} start
 * @property {string} end
 * @property {number} crops
 * @property {string | null} identity
 * @property {boolean} scene
 * @property {string | null} file
 * @property {number | null} offset_seconds
 * @property {number | null} [false_match_rate]
 * @property {boolean} [likely]
 * @property {boolean | null} [confirmed]
 * @property {boolean} [same]
 * @property {string} [who]
 * @property {string} [time]
 */
/**
 * @typedef {object} Search
 * @property {"likely" | "possible" | "none"} verdict
 * @property {Sighting[]} matches
 * @property {"picture" | "sightings" | "text" | "leads"} by
 * @property {{described: number, clusters: number} | null} coverage
 */
/**
 * @typedef {object} CaseSummary
 * @property {string} id
 * @property {string} who
 * @property {string} reason
 * @property {string} text
 * @property {string} updated
 * @property {number} confirmed
 * @property {number} new
 * @property {string | null} cover
 * @property {{who: string, reason: string, until: string} | null} watch
 */
/** @typedef {{case: CaseSummary, decisions: Sighting[], new: Sighting[]}} Case */
/** @typedef {{clusters: Sighting[], kept: number, total: number}} Timeline */
/** @typedef {{first: string, second: string, same: boolean, who: string, time: string}} Answer */
/** @typedef {{contradictions: Answer[][], clusters: Sighting[]}} Contradictions */
/** @typedef {{box: string, picture: string}} DetectedPerson */
/** @typedef {{is_person: boolean, picture: string, size: number[], people: DetectedPerson[]}} Cropped */
/** @typedef {{time: number, passed: boolean, reason: string, scores: Record<string, number>}} GateVerdict */
/** @typedef {{camera: string, state: string, problem: string, last_frame: string?, last_sighting: string?}} Camera */
/** @typedef {{origin: string, destination: string, trips: number, seconds: number[] | null}} CameraRoute */
/** @typedef {{overlaps: {first: string, second: string}[], routes: CameraRoute[]}} CameraGraph */
/**
 * @typedef {object} Site
 * @property {string} model
 * @property {Camera[]} cameras
 * @property {GateVerdict[]} learning
 * @property {{clusters: number, identities: number, time: number} | null} refinement
 * @property {Record<string, number>} scores
 * @property {Record<string, number>} base_scores
 * @property {CameraGraph} graph
 */
/** @typedef {{start: string, sightings: number, people: number}} HourCount */
/** @typedef {{picture: string, time: string, ignore: number[][]}} Snapshot */
/**
 * @typedef {object} Footage
 * @property {[number, number] | null} frame_size
 * @property {number[][]} boxes
 * @property {{url: string, start: string, whole: boolean} | null} clip
 * @property {string} problem
 */
/** @typedef {{erased: number, clusters: string[], who: string, time: string, reason: string}} Receipt */
/**
 * @typedef {object} Status
 * @property {string} who
 * @property {"viewer" | "operator" | "admin"} role
 * @property {number} indexed
 * @property {number | null} described
 * @property {boolean} calibrated
 * @property {Record<string, number>} new_sightings
 * @property {string | null} case_updated
 */
/**
 * @typedef {object} Address What the page shows. All of it is in the browser's address.
 * @property {string} view start, case, cases, recent or site
 * @property {string} id of the case
 * @property {string} tab of the case: review, route or ruled-out
 * @property {string[]} cameras
 * @property {string} since
 * @property {string} until
 * @property {string} identity whose whole timeline is shown in the case
 * @property {number} page counted from 0
 * @property {string} after the cursor in Recent
 */
/**
 * @typedef {object} Data What has been loaded for the address.
 * @property {Case} [case]
 * @property {Search} [search]
 * @property {Timeline} [timeline]
 * @property {{clusters: Sighting[], next: string | null}} [recent]
 * @property {{cases: CaseSummary[], more: boolean}} [cases]
 * @property {HourCount[]} [hours]
 * @property {Contradictions} [contradictions]
 */
/**
 * @typedef {{kind: "picker", cropped: Cropped, box: number[] | null, choose: (box: string) => unknown}} PickerDialog
 * @typedef {{kind: "footage", sighting: Sighting, footage: Footage}} FootageDialog
 * @typedef {{kind: "snapshot", camera: string, snapshot: Snapshot, regions: number[][], drawing: number[] | null}} SnapshotDialog
 * @typedef {{kind: "receipt", receipt: Receipt, sightings: Sighting[]}} ReceiptDialog
 * @typedef {{kind: "erase" | "export", sightings: Sighting[]}} SightingsDialog
 * @typedef {{kind: "filter" | "watch"}} PlainDialog
 * @typedef {PickerDialog | FootageDialog | SnapshotDialog | ReceiptDialog | SightingsDialog | PlainDialog} Dialog
 */
/** @typedef {{files: File[], crops: string[]}} QueryPictures The crops are data: URLs. */
/** @typedef {{text: string, isFault: boolean}} Message */
/**
 * @typedef {object} State
 * @property {Address} address
 * @property {Status | null} status null until someone has signed in
 * @property {boolean} isSigningIn
 * @property {boolean} isConnected
 * @property {boolean} isLoading
 * @property {Site | null} site
 * @property {Data} data
 * @property {Dialog | null} dialog
 * @property {Record<string, string>} drafts what has been typed, by the field's id
 * @property {Record<string, Message>} messages by the place where each is shown
 * @property {Record<string, QueryPictures>} pictures by case; they are never stored, or put in the address
 * @property {{sightings: Sighting[], same: boolean | null, earlier: boolean | null} | null} lastDecision
 */

export {};
