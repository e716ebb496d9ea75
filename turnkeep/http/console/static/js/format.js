// Facts as people read them, in the viewer's own time zone and locale.
export const STATES = {
  queued: "Queued",
  running: "Running",
  waiting_for_you: "Waiting for you",
  waiting: "Waiting",
  done: "Done",
  failed: "Failed",
  cancelled: "Stopped",
};

export const DAYS = ["Today", "Yesterday", "Earlier"];

/** By the calendar, since a day is not always 24 hours long. */
export function dayOf(time) {
  const now = new Date();
  const midnight = (daysAgo) => new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo);
  return new Date(time) >= midnight(0) ? "Today" : new Date(time) >= midnight(1) ? "Yesterday" : "Earlier";
}

const formatter = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, options);
  return (time) => format(new Date(time));
};
const clock = formatter({ timeStyle: "short" });
const date = formatter({ month: "short", day: "numeric" });
export const dayInUtc = formatter({ month: "short", day: "numeric", timeZone: "UTC" });
export const fullTime = formatter({ dateStyle: "medium", timeStyle: "short" });
export const shortTime = (time) => (dayOf(time) === "Earlier" ? date(time) : clock(time));
export const recentTime = (time) => (dayOf(time) === "Today" ? clock(time) : fullTime(time));

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function fileSize(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  const [count, unit] = bytes < 999_950 ? [bytes / 1e3, "kB"] : [bytes / 1e6, "MB"];
  return `${count.toLocaleString(undefined, { maximumFractionDigits: 1 })} ${unit}`;
}

const dollars = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD", maximumFractionDigits: 6 });
export const cost = (usage) => (usage.cost === null ? "Unknown" : dollars.format(usage.cost));
/** A budget may limit tokens, dollars or both. */
export const amounts = ({ tokens, cost }) =>
  [tokens !== null && counted(tokens, "token"), cost !== null && dollars.format(cost)].filter(Boolean).join(" and ");
export const tokens = (usage) =>
  `${usage.input_tokens.toLocaleString()} in, ${usage.output_tokens.toLocaleString()} out`;

export const titleOf = (chat) => (chat ? (chat.title ?? "Untitled chat") : "Private chat");

/** A preview is the start of some Markdown, often cut inside a pair of marks. */
export const withoutMarks = (preview) => preview?.replace(/(^|\s)#{1,6}\s/g, "$1").replace(/\*\*|`+/g, "");
