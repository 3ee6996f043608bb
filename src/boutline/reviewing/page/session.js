// What the page is showing, and moving from one bout or window to the next.

import { about, get, request } from "./api.js";
import { Player } from "./player.js";
import { Timeline, clock } from "./timeline.js";

export const $ = (id) => document.getElementById(id);

export const state = {
  mode: "queue",
  skip: 0,
  like: null,
  study: null,
  view: {},
  sheet: null,
  selected: null,
  lane: 0,
  span: null,
  reached: 0,
  open: new Map(),
  watchedFrom: null,
  attention: false,
  turning: false,
  seen: false,
  get blind() {
    return this.mode === "audit";
  },
};

const TASKS = {
  queue:
    "Hollow bouts are the model's, and solid ones are checked. A decision also vouches for one second on each side: mark what is missing there.",
  windows: "Mark all that happens between the two grey lines, then press Enter.",
  audit:
    "Mark all that happens, including what is going on at the start, then press Enter. The model's bouts are hidden.",
};
const NOTHING_LEFT = {
  queue:
    "No predicted bout is left to check.\nReview cannot find the bouts that the model missed. The audit measures them: press D.",
  windows: "No more windows are suggested. G goes to any recording.",
  audit: "Every window has been scored.",
};
const BEGIN =
  "The audit draws windows at random for you to score without seeing the predictions. From those, it corrects the totals and gives their intervals.\n\nIt starts from the bouts as they are now, so finish any corrections first.\n\nPress Enter to begin.";

export const player = new Player($("picture"), (problem) => {
  if (!state.sheet) return;
  curtain(problem);
  state.seen ||= Boolean(player.frame && !problem);
  state.reached = Math.max(state.reached, player.frame?.[1] ?? player.time);
  $("clock").textContent =
    `${clock(player.time, 3)}${player.speed === 1 ? "" : ` at ${player.speed}×`}`;
  timeline.follow(player.time);
  showAttention();
});

export const timeline = new Timeline($("timeline"), state, player, (time, row) => {
  const lane = state.sheet.lanes[row];
  const slack = (timeline.range[1] - timeline.range[0]) / 200;
  if (lane)
    select(
      lane.name,
      lane.bouts.find(([start, end]) => start - slack <= time && time <= end + slack),
    );
  go(time).catch((error) => say(error.message, true));
});

export function say(text = "", problem = false) {
  $("notice").textContent = text;
  $("notice").classList.toggle("problem", problem);
}

function curtain(text) {
  Object.assign($("curtain"), { textContent: text ?? "", hidden: !text });
}

export function go(time) {
  const [first, last] = timeline.whole;
  return player.show(Math.min(Math.max(time, first), last - 0.003));
}

export function select(name, bout) {
  state.lane = Math.max(
    state.sheet.lanes.findIndex((lane) => lane.name === name),
    0,
  );
  state.selected = bout ? [name, bout[0], bout[1]] : null;
  describe();
}

export const selectedLane = () => state.sheet.lanes.find((lane) => lane.name === state.selected[0]);

// Select whichever bout now holds the middle of one that was just made.
export function selectAt([name, start, end]) {
  const lane = state.sheet.lanes.find((lane) => lane.name === name);
  const middle = lane?.point ? start : (start + end) / 2;
  select(
    name,
    lane?.bouts.find(([a, b]) => a - 0.001 <= middle && middle <= b),
  );
}

export function replay() {
  const [first, last] = timeline.whole;
  const margin = state.study.margin_s;
  const [start, end] =
    state.span ??
    (state.selected ? [state.selected[1] - margin, state.selected[2] + margin] : timeline.range);
  return player.play(Math.max(start, first), Math.min(end, last));
}

function take(view) {
  state.study = view.study;
  state.sheet = view.sheet ?? null;
  state.view = { ...state.view, ...view };
  Object.assign(player, {
    track: state.sheet?.track,
    revision: view.study.revision,
    tileS: view.study.tile_s,
    rate: view.study.proxy_rate,
  });
}

// Show what is next in this mode.
export async function advance() {
  state.turning = true;
  history.replaceState(null, "", `#${state.mode}`);
  await showNext().finally(() => (state.turning = false));
}

async function showNext() {
  const view = await get(state.mode, {
    skip: state.skip,
    ...(state.like === null ? {} : { like: state.like }),
  });
  state.view = {};
  take(view);
  Object.assign(state, {
    span: view.span ?? null,
    selected: null,
    reached: 0,
    open: new Map(),
    watchedFrom: null,
  });
  if (view.notice) say(view.notice, true);
  if (!view.sheet) {
    player.stop();
    $("clock").textContent = "";
    curtain(view.begun === false ? BEGIN : NOTHING_LEFT[state.mode]);
    return describe();
  }
  if (view.bout) select(view.bout[0], view.bout.slice(1));
  await present(view.span ?? view.bout.slice(1));
  player.expect(view.coming.slice(1, 4));
}

async function present([start, end]) {
  const around = state.span ? 1 : Math.max(4, (end - start) / 4);
  player.stop();
  state.seen = false;
  player.time = start;
  timeline.look(start - around, end + around);
  describe();
  const slow = setTimeout(() => curtain("Opening the video…"), 300);
  try {
    await replay();
  } catch (error) {
    curtain(error.message);
  } finally {
    clearTimeout(slow);
  }
}

export async function visit(track, span) {
  take({ ...(await get("sheet", about(track))), bout: null });
  Object.assign(state, { span: null, selected: null, open: new Map(), watchedFrom: null });
  await present(span);
  await go(span[0]);
}

// Show the same place as the server now has it.
export async function refresh() {
  if (!state.sheet) return advance();
  const view = state.blind ? await get("audit") : await get("sheet", about(state.sheet.track));
  if (view.study.revision !== state.study.revision) return advance();
  if (state.blind && String(view.window) !== String(state.view.window)) return advance();
  take(view);
  if (state.selected) selectAt(state.selected);
  describe();
}

export function describe() {
  const { sheet, selected, view, mode, study } = state;
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-current", button.dataset.mode === mode);
    button.hidden = button.dataset.mode !== "windows" && !study.predicted;
  }
  $("report").hidden = !study.predicted;
  const watched = `${(study.watched_s / 60).toFixed(1)} min checked`;
  const count = (number, noun) =>
    `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  $("progress").textContent = {
    queue: () => `${count(view.left, "bout")} left · ${watched}`,
    windows: () =>
      `${state.like === null ? "Varied" : `Like “${state.like}”`} · compared ${view.compared.join(" of ")} · ${watched}`,
    audit: () => (view.begun ? `${count(view.scored, "window")} scored · seed ${view.seed}` : ""),
  }[mode]();
  const length =
    selected && !selectedLane().point ? `, ${(selected[2] - selected[1]).toFixed(2)} s` : "";
  $("title").textContent = selected
    ? `${selected[0]} at ${clock(selected[1])}${length}`
    : state.span
      ? `Window from ${clock(state.span[0])}`
      : "";
  $("place").textContent = sheet ? sheet.track.filter(Boolean).join(": ") : "";
  $("task").textContent = !sheet
    ? ""
    : sheet.lanes.length
      ? TASKS[mode]
      : "Press B to name the first behavior.";
  for (const row of $("keys").children) row.hidden = !row.dataset.modes.includes(mode);
  timeline.draw();
}

let attended = "";

// Only a frame that stands still gets a map, since each takes the model a moment.
export async function showAttention() {
  const wanted = state.attention && !state.blind && !player.playing && player.frame && state.sheet;
  const query = wanted && {
    ...about(state.sheet.track),
    time_s: (player.frame[0] + player.frame[1]) / 2,
    behavior: state.sheet.lanes[state.lane]?.name ?? "",
  };
  const asked = JSON.stringify(query);
  if (asked === attended) return;
  attended = asked;
  $("attention").hidden = true;
  if (!query) return;
  try {
    await new Promise((resolve) => setTimeout(resolve, 150));
    const picture = asked === attended && (await (await request("attention", query)).blob());
    if (asked !== attended) return;
    URL.revokeObjectURL($("attention").src);
    Object.assign($("attention"), { src: URL.createObjectURL(picture), hidden: false });
  } catch (error) {
    say(error.message, true);
  }
}
