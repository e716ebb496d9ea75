import assert from "node:assert/strict";
import { HttpAgent } from "@ag-ui/client";
import { PICTURE, asked, call, host, open, scenario, signedIn, unique, until } from "./harness.js";

function page({ agent = "shop", person = "gus", threadId = unique() } = {}) {
  const client = new HttpAgent({ url: `${host}/chat/v1/ag-ui/${agent}`, headers: signedIn(person), threadId });
  client.say = (content, ...more) => (client.addMessage({ id: unique(), role: "user", content }), client.runAgent(...more));
  client.fresh = () => page({ agent, person, threadId });
  client.reloaded = async () => {
    const fresh = client.fresh();
    await fresh.runAgent();
    return fresh;
  };
  client.settle = (payload, status = "resolved") =>
    client.runAgent({ resume: client.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload })) });
  return client;
}

const all = (agent) => agent.messages.map((each) => each.toolCalls?.[0].function.name ?? each.activityType ?? each.content);

scenario("HttpAgent streams reasoning, text, a tool call and the state, and loads the same", async () => {
  const agent = page();
  await agent.say("find 42");
  await agent.say("find 43");
  assert.deepEqual(all(agent).slice(0, 6), ["find 42", "Hm.", "Let me look.", "find", '{"found":"42"}', "All done."]);
  const reloaded = await agent.reloaded();
  assert.deepEqual(all(reloaded), all(agent));
  for (const each of [agent, reloaded]) assert.deepEqual(each.state, { seen: ["42", "43"] });
  const before = structuredClone(agent.messages);
  await agent.runAgent();
  assert.deepEqual(agent.messages, before);
});

scenario("HttpAgent gives a guest no state that is not shown", async () => {
  const [guest, member] = ["gus", "kim"].map((person) => page({ agent: "discreet", person }));
  for (const agent of [guest, member]) await agent.say("find 42");
  assert.deepEqual([guest.state, member.state], [{}, { seen: ["42"] }]);
});

scenario("HttpAgent settles an approval as an interrupt, also after a reload", async () => {
  let agent = page({ agent: "other-sdk" });
  await agent.say("refund 42");
  agent = await agent.reloaded();
  const [{ reason, toolCallId }] = agent.pendingInterrupts;
  assert.deepEqual([reason, toolCallId], ["tool_call", agent.messages.at(-1).toolCalls[0].id]);
  await agent.settle({ approved: true });
  assert.deepEqual(all(agent), ["refund 42", "Let me look.", "refund", "refunded 42", "All done."]);
  await agent.say("refund 43");
  await agent.settle(undefined, "cancelled");
  assert.deepEqual(all(agent).slice(5), ["refund 43", "Let me look.", "refund", "The tool call was denied.", "All done."]);
});

scenario("HttpAgent is told when a wait for staff is over", async () => {
  const agent = page(), statuses = [];
  const said = agent.say("discount 11", {}, { onCustomEvent: ({ event }) => void statuses.push(event.value.status) });
  await until(() => statuses.includes("waiting"));
  const { chat_id } = await (await call("gus", "GET", `/ai-sdk/shop/${agent.threadId}/messages`)).json();
  const { rows } = await (await call("olga", "GET", `/requests?chat=${chat_id}`)).json();
  await call("olga", "POST", `/requests/${rows[0].id}/approve`);
  await said;
  assert.deepEqual(statuses, ["waiting", null]);
});

scenario("HttpAgent answers a question", async () => {
  const agent = page(), word = unique();
  await agent.say(`choose ${word}`);
  const [{ message, responseSchema }] = agent.pendingInterrupts;
  assert.deepEqual([message, responseSchema.enum], ["Which size?", ["S", "M"]]);
  await agent.settle("M");
  assert.equal(all(agent).at(-1), "All done.");
  assert.deepEqual((await asked(word)).at(-1).at(-1), ["tool", "M"]);
});

scenario("HttpAgent sends and is sent pictures and sources", async () => {
  const agent = page(), word = unique(), url = `data:image/png;base64,${PICTURE}`;
  const picture = { type: "image", source: { type: "data", value: PICTURE, mimeType: "image/png" } };
  await agent.say([{ type: "text", text: `draw ${word}` }, picture]);
  assert.ok((await asked(word))[0].some(([role]) => role === "image"));
  const reloaded = await agent.reloaded();
  assert.equal(reloaded.messages[0].content.find((part) => part.type === "image").source.value, url);
  for (const { messages } of [agent, reloaded]) assert.equal(messages.find((each) => each.activityType === "file").content.url, url);

  const citing = page({ agent: "citing" });
  await citing.say("Hi");
  assert.equal(citing.messages.find((each) => each.activityType === "source").content.url, "https://example.com/returns");
});

scenario("HttpAgent regenerates only when asked, and edits", async () => {
  const agent = page(), word = unique();
  await agent.say(word);
  const again = (parameters) => (agent.setMessages(agent.messages.slice(0, 1)), agent.runAgent(parameters));
  await again();
  assert.equal((await asked(word)).length, 1);
  for (const _ of [1, 2]) await again({ runId: "same", forwardedProps: { regenerate: true } });
  assert.equal((await asked(word)).length, 2);
  agent.setMessages([{ ...agent.messages[0], content: "Edited" }]);
  await agent.runAgent();
  for (const each of [agent, await agent.reloaded()]) assert.deepEqual(all(each), ["Edited", "Echo: Edited"]);
});

scenario("HttpAgent hands forwardedProps to the agent", async () => {
  const agent = page({ agent: "plain" });
  await agent.say("Hi", { forwardedProps: { locale: "de" } });
  assert.deepEqual(all(agent), ["Hi", "Hi in de"]);
});

scenario("HttpAgent ends with the stored answer after a rewind", async () => {
  const agent = page(), gate = unique();
  await agent.say("Hi");
  const running = agent.say(`drop ${gate}`);
  await until(() => all(agent)[3] === "A false start");
  await open(gate);
  await running;
  assert.deepEqual(all(agent), ["Hi", "Echo: Hi", `drop ${gate}`, "The real answer"]);
});

scenario("HttpAgent resumes in mid-answer, and stops", async () => {
  const first = page();
  const sent = first.say("hang on");
  await until(() => all(first)[1] === "Half");
  const agent = first.fresh(), outcomes = [];
  const resumed = agent.runAgent({}, { onRunFinishedEvent: ({ outcome }) => void outcomes.push(outcome) });
  await until(() => all(agent)[1] === "Half");
  await call("gus", "POST", `/ag-ui/shop/${agent.threadId}/stop`);
  await Promise.all([sent, resumed]);
  assert.deepEqual([outcomes, all(agent)], [["cancelled"], ["hang on", "Half"]]);
});

scenario("HttpAgent is told why a turn failed", async () => {
  const codes = [];
  await page().say("fail now", {}, { onRunErrorEvent: ({ event }) => void codes.push(event.code) });
  const [code, ...others] = codes;
  assert.deepEqual([typeof code, others], ["string", []]);
});
