// Markdown from a model. The parser passes no HTML through, and the sanitizer does not rely on that.
import highlighter from "../vendor/highlight.js";
import markdownIt from "../vendor/markdown-it.js";
import "../vendor/purify.js";

const LONGEST_HIGHLIGHTED = 30_000; // more would stall the page

const highlight = (code, language) =>
  code.length <= LONGEST_HIGHLIGHTED && highlighter.getLanguage(language)
    ? highlighter.highlight(code, { language }).value
    : "";

const parser = markdownIt({ html: false, breaks: true, linkify: true, highlight });
const { escapeHtml } = parser.utils;

// Fetching an image would tell its host what the model put in the URL. It becomes a link, to follow or not.
parser.renderer.rules.image = (tokens, at) => {
  const [source, description] = [tokens[at].attrGet("src"), tokens[at].content];
  return `<a href="${escapeHtml(source)}">${escapeHtml(`Image: ${description || source}`)}</a>`;
};

const TAGS = "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th thead tr ul";
const ALLOWED = {
  ALLOWED_TAGS: TAGS.split(" "),
  ALLOWED_ATTR: ["href", "start", "align", "class"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  RETURN_DOM_FRAGMENT: true,
};

// The content security policy forbids the inline style with which the parser aligns a column.
parser.core.ruler.push("align", ({ tokens }) => {
  for (const cell of tokens.filter((token) => token.attrGet("style"))) {
    cell.attrs = [["align", cell.attrGet("style").replace("text-align:", "")]];
  }
});

export function rendered(text) {
  const fragment = DOMPurify.sanitize(parser.render(text), ALLOWED);
  for (const link of fragment.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const wide of fragment.querySelectorAll("pre, table")) wide.tabIndex = 0; // to scroll it by keyboard
  // A list, a quote or a table takes its side from its first words. Each line within runs its own way, by CSS.
  for (const block of fragment.children) block.dir = "auto";
  for (const code of fragment.querySelectorAll("pre, code")) code.dir = "ltr";
  return fragment;
}
