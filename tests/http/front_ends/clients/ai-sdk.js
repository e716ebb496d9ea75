import assert from "node:assert/strict";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, validateUIMessages } from "ai";
import { PICTURE, asked, call, host, open, scenario, signedIn, unique, until } from "./harness.js";

/** What `useChat` makes. */
function page({ agent = "shop", person = "gus", ...options } = {}) {
  const transport = new DefaultChatTransport({ api: `${host}/chat/v1/ai-sdk/${agent}`, headers: signedIn(person) });
  const chat = new Chat({ transport, sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses, ...options });
  chat.load = async () => (await call(person, "GET", `/ai-sdk/${agent}/${chat.id}/messages`)).json();
  chat.reloaded = async () => {
    const { messages } = await chat.load();
    const fresh = page({ agent, person, id: chat.id, messages: await validateUIMessages({ messages }) });
    return Object.assign(fresh, { resumed: fresh.resumeStream() });
  };
  return chat;
}

const shown = (part) => part.text ?? (part.toolCallId ? `${part.type} ${part.state}` : part.type);
const parts = (message) => message.parts.map(shown);
const all = (chat) => chat.messages.map(parts);
const card = (chat) => chat.lastMessage.parts.findLast((part) => part.toolCallId);
const stored = async (chat) => (await chat.load()).messages.map(parts);

async function decide(chat, approved, reason) {
  await chat.addToolApprovalResponse({ id: card(chat).approval.id, approved, reason });
  await until(() => chat.error || (chat.status === "ready" && chat.lastMessage.metadata.state === "done"));
  assert.ifError(chat.error);
}

scenario("useChat streams reasoning, text and a tool card, and loads the same", async () => {
  for (const agent of ["shop", "other-sdk"]) {
    const chat = page({ agent });
    await chat.sendMessage({ text: "find 42" });
    assert.ifError(chat.error);
    assert.deepEqual(parts(chat.lastMessage).slice(-3), ["Let me look.", "tool-find output-available", "All done."]);
    assert.deepEqual([card(chat).input, card(chat).output], [{ note: "42" }, { found: "42" }]);
    if (agent === "shop") assert.deepEqual(chat.lastMessage.parts.filter((part) => part.type === "reasoning").map(shown), ["Hm."]);
    assert.deepEqual(await stored(chat), all(chat));
  }
});

scenario("useChat works with a plain function, whose context is the extra body", async () => {
  const chat = page({ agent: "plain" });
  await chat.sendMessage({ text: "Hi" }, { body: { locale: "de" } });
  assert.deepEqual(all(chat), [["Hi"], ["Hi in de"]]);
});

scenario("useChat follows a router to the agent that answers", async () => {
  const chat = page({ agent: "router" });
  await chat.sendMessage({ text: "Hi" });
  await chat.sendMessage({ text: "More" });
  assert.deepEqual(all(chat), [["Hi"], ["One moment.", "Echo: Hi"], ["More"], ["Echo: More"]]);
  assert.deepEqual(await stored(chat), all(chat));
});

scenario("useChat approves a tool call after a reload", async () => {
  const first = page();
  await first.sendMessage({ text: "refund 42" });
  const chat = await first.reloaded();
  await chat.resumed;
  assert.deepEqual(all(chat), [["refund 42"], ["Let me look.", "tool-refund approval-requested"]]);
  await decide(chat, true);
  assert.deepEqual(all(chat), [["refund 42"], ["Let me look.", "tool-refund output-available", "All done."]]);
});

scenario("useChat denies a tool call, which stays denied", async () => {
  const statuses = [], chat = page({ onData: (part) => statuses.push(part.data.status) }), word = unique();
  await chat.sendMessage({ text: `refund ${word}` });
  await decide(chat, false, "Changed my mind");
  assert.deepEqual(statuses, [], "it waits for nobody else");
  assert.deepEqual(parts(chat.lastMessage), ["Let me look.", "tool-refund output-denied", "All done."]);
  const reloaded = await chat.reloaded();
  assert.deepEqual(all(reloaded), all(chat));
  await reloaded.resumed;
  assert.deepEqual(all(reloaded), all(chat));
  assert.match((await asked(word)).at(-1).at(-1)[1], /Changed my mind/);
});

scenario("useChat keeps streaming while staff decide", async () => {
  const statuses = [];
  const chat = page({ onData: (part) => statuses.push(part.data.status) });
  const sent = chat.sendMessage({ text: "discount 10" });
  await until(() => statuses.includes("waiting"));
  const { rows } = await (await call("olga", "GET", `/requests?chat=${chat.lastMessage.metadata.chatId}`)).json();
  await call("olga", "POST", `/requests/${rows[0].id}/approve`);
  await sent;
  assert.deepEqual(statuses, ["waiting", null]);
  assert.deepEqual(parts(chat.lastMessage), ["Let me look.", "tool-discount output-available", "All done."]);
  assert.deepEqual([card(chat).input, card(chat).output], [{}, ""], "a guest sees only the tools that are shown");
});

scenario("useChat answers a question with the next message", async () => {
  const chat = page(), word = unique();
  await chat.sendMessage({ text: `choose ${word}` });
  assert.deepEqual(chat.lastMessage.parts.at(-1).data, { question: "Which size?", choices: ["S", "M"] });
  await chat.sendMessage({ text: "M" });
  assert.ifError(chat.error);
  assert.deepEqual(all(chat).slice(2), [["M"], ["All done."]]);
  assert.deepEqual((await asked(word)).at(-1).at(-1), ["tool", "M"]);
  const answer = { id: chat.id, messages: chat.messages.slice(0, 3) };
  await (await call("gus", "POST", "/ai-sdk/shop", answer)).text();
  assert.equal((await stored(chat)).length, 2, "a repeated answer is no new turn");
});

scenario("useChat sends and is sent pictures and sources", async () => {
  const chat = page(), word = unique(), url = `data:image/png;base64,${PICTURE}`;
  await chat.sendMessage({ text: `draw ${word}`, files: [{ type: "file", url, mediaType: "image/png", filename: "a.png" }] });
  assert.ok((await asked(word))[0].some(([role]) => role === "image"));
  const files = (messages) => messages.map((each) => each.parts.filter((part) => part.type === "file").map((part) => part.url));
  assert.deepEqual(files(chat.messages), [[url], [url]]);
  assert.deepEqual(files((await chat.load()).messages), [[url], [url]]);

  const citing = page({ agent: "citing" });
  await citing.sendMessage({ text: "Hi" });
  for (const { messages } of [citing, await citing.load()])
    assert.equal(messages[1].parts.find((part) => part.type === "source-url").url, "https://example.com/returns");
});

scenario("useChat regenerates and edits, before and after a reload", async () => {
  let chat = page();
  const word = unique();
  await chat.sendMessage({ text: word });
  await chat.regenerate();
  await chat.regenerate({ messageId: chat.lastMessage.id });
  assert.equal((await asked(word)).length, 3);
  assert.equal(chat.lastMessage.metadata.versions.length, 3);
  await chat.sendMessage({ text: "Second" });
  for (const text of ["Edited", word]) {
    await chat.sendMessage({ text, messageId: chat.messages[0].id });
    assert.deepEqual(all(chat), [[text], [`Echo: ${text}`]]);
    assert.deepEqual(await stored(chat), all(chat));
    await (chat = await chat.reloaded()).resumed;
  }
});

scenario("useChat resumes after a reload in mid-answer", async () => {
  const first = page(), gate = unique();
  first.sendMessage({ text: `slow ${gate}` });
  await until(() => first.messages.length === 2 && card(first));
  await first.stop();
  const chat = await first.reloaded();
  await until(() => chat.messages.length === 2 && card(chat));
  await open(gate);
  await chat.resumed;
  assert.deepEqual(all(chat), [[`slow ${gate}`], ["Let me look.", "tool-slow output-available", "All done."]]);
});

scenario("useChat stops a turn", async () => {
  const chat = page();
  const sent = chat.sendMessage({ text: "hang on" });
  await until(() => all(chat)[1]?.[0] === "Half");
  await call("gus", "POST", `/ai-sdk/shop/${chat.id}/stop`);
  await sent;
  assert.deepEqual([chat.status, chat.lastMessage.metadata.state], ["ready", "cancelled"]);
  assert.deepEqual(await stored(chat), [["hang on"], ["Half"]]);
});

scenario("useChat is told of a rewind, and resumes to the stored answer", async () => {
  const chat = page(), gate = unique();
  const sent = chat.sendMessage({ text: `drop ${gate}` });
  await until(() => all(chat)[1]?.[0] === "A false start");
  await open(gate);
  await sent;
  assert.deepEqual([chat.status, chat.lastMessage.metadata.rewound], ["error", true]);
  await chat.resumeStream();
  assert.deepEqual([chat.status, all(chat)[1], chat.lastMessage.metadata.rewound], ["ready", ["The real answer"], undefined]);
});

scenario("useChat shows why a turn failed", async () => {
  const chat = page();
  await chat.sendMessage({ text: "fail now" });
  assert.equal(chat.status, "error");
  assert.doesNotMatch(chat.error.message, /secret/);
  assert.equal((await chat.load()).messages[1].parts[0].data.message, chat.error.message);
});

scenario("useChat sends again after its first message was refused", async () => {
  const chat = page({ agent: "plain" });
  await chat.sendMessage({ text: "Hi", files: [{ type: "file", url: "data:,x", mediaType: "text/plain" }] });
  assert.match(chat.error.message, /takes no files/);
  await chat.sendMessage({ text: "Hi" }, { body: { locale: "fr" } });
  assert.ifError(chat.error);
  assert.deepEqual(await stored(chat), [["Hi"], ["Hi in fr"]]);
});
