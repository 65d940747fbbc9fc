// Real work through node-redis, ioredis and BullMQ. Usage: libraries.js PORT SCENARIO

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");

const address = { host: "127.0.0.1", port: Number(process.argv[2]) };

async function nodeRedis() {
  const client = await require("redis").createClient({ socket: address }).connect();
  await client.hSet("user", { name: "ada", visits: 1 });
  assert.deepEqual({ ...(await client.hGetAll("user")) }, { name: "ada", visits: "1" });
  assert.deepEqual(await client.multi().set("n", 1).incrBy("n", 4).exec(), ["OK", 5]);
  await client.zAdd("scores", { score: 1.5, value: "a" });
  assert.deepEqual(await client.zRangeWithScores("scores", 0, -1), [{ value: "a", score: 1.5 }]);
  const script = "return cjson.encode({redis.call('get', KEYS[1]), ARGV[1]})";
  assert.equal(await client.eval(script, { keys: ["n"], arguments: ["x"] }), '["5","x"]');

  const subscriber = await client.duplicate().connect();
  const messages = [];
  await subscriber.subscribe("news", (message) => messages.push(message));
  assert.equal(await client.publish("news", "rain"), 1);
  await subscriber.ping();
  assert.deepEqual(messages, ["rain"]);
}

async function ioredis() {
  const Redis = require("ioredis");
  const client = new Redis(address);
  const lua = "return redis.call('incrby', KEYS[1], ARGV[1])";
  client.defineCommand("add", { numberOfKeys: 1, lua });
  assert.deepEqual([await client.add("n", 2), await client.add("n", 3)], [2, 5]);
  const replies = await client.pipeline().sadd("tags", "a", "b").scard("tags").exec();
  assert.deepEqual(replies.flat(), [null, 2, null, 2]);

  const popped = client.duplicate().blpop("jobs", 0);
  await client.rpush("jobs", "first");
  assert.deepEqual(await popped, ["jobs", "first"]);
  assert.deepEqual((await client.scanStream().toArray()).flat().toSorted(), ["n", "tags"]);
}

// It prints `crash` to have the server killed, while jobs are being added and run.
async function bullmq() {
  const { Queue, Worker } = require("bullmq");
  const [JOBS, CRASH_AT] = [300, 150];
  const connection = { ...address, retryStrategy: () => 50, maxRetriesPerRequest: null };
  const queue = new Queue("work", { connection });
  const finished = new Set();
  const restarted = once(process.stdin, "data");
  const run = async ({ data }) => {
    await (data.number < CRASH_AT / 3 ? sleep(2) : restarted);
    finished.add(data.number);
  };
  const recovery = { lockDuration: 2000, stalledInterval: 500, maxStalledCount: JOBS };
  const worker = new Worker("work", run, { connection, concurrency: 4, ...recovery });
  for (const emitter of [queue, worker]) {
    emitter.on("error", (error) => console.error(error.message));
  }

  for (let number = 0; number < JOBS; number++) {
    const options = { jobId: `job-${number}`, delay: number % 10 ? 0 : 50, attempts: 5 };
    await queue.add("count", { number }, options);
    if (number === CRASH_AT) console.log("crash");
  }
  await restarted;
  while ((await queue.getCompletedCount()) < JOBS) await sleep(50);
  assert.equal(finished.size, JOBS);
}

const scenarios = { "node-redis": nodeRedis, ioredis, bullmq };
scenarios[process.argv[3]]().then(() => process.exit(0));
