// An answer as the page shows it, whether it is put together from a stream's events or from an ended turn's parts.

/** `inserts` are tool calls and files, each with its place `at` in the text. */
export const NOTHING = { text: "", reasoning: "", inserts: [], sources: [] };

/** A call that runs again after a wait or a crash is told again, and keeps its place. */
export function withPart(answer, part, at) {
  const { type, call_id: id = part.id, url, title, ...fields } = part;
  if (type === "source") {
    const isKnown = answer.sources.some((source) => (source.url ?? source.title) === (url ?? title));
    return isKnown ? answer : { ...answer, sources: [...answer.sources, { url, title }] };
  }
  const insert = type === "file" ? { id, files: [part] } : { id, ...fields };
  const inserts = answer.inserts.some((each) => each.id === id)
    ? answer.inserts.map((each) => (each.id === id ? { ...each, ...insert } : each))
    : [...answer.inserts, { ...insert, at }];
  return { ...answer, inserts };
}

export function answerOf(turn) {
  let answer = { ...NOTHING, text: turn.answer ?? "", reasoning: turn.reasoning };
  let at = 0;
  for (const part of turn.parts) {
    if (part.type === "text") at = Math.max(at, answer.text.indexOf(part.text, at)) + part.text.length;
    else if (part.type !== "reasoning") answer = withPart(answer, part, at);
  }
  return answer;
}
