// Why something could not be done, in words for someone who has only the page before them.
const WORDS = {
  unavailable: "The server cannot do this right now. Try again.",
  internal: "Something went wrong on the server. Try again, and tell your admin if it goes on.",
  busy: "This chat is still busy with another message. Try again when that has ended.",
  not_found: "This is no longer there. It may have been erased, or have expired.",
  no_conversation_input: "This agent does not take chat messages. Choose another.",
};

export class Problem extends Error {
  constructor({ status, code, detail }) {
    super(WORDS[code] ?? detail);
    Object.assign(this, { status, code });
  }

  /** Asking again will not help. */
  get isRefusal() {
    return this.status >= 400 && this.status < 500;
  }
}

export const unreachable = () =>
  new Problem({ status: 0, code: "unreachable", detail: "The server cannot be reached. Try again." });

/** For `catch`, where a caller knows better what a refusal means: `.catch(saying({ not_found: "…" }))`. */
export const saying = (words) => (problem) => {
  throw Object.assign(problem, { message: words[problem.code] ?? problem.message });
};
