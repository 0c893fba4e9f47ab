// The live worker for a Vitest suite. Arguments: those of `vitest`, starting with `bench`.
// It runs each file in a worker thread, where vitest_hooks.mjs replaces tinybench.
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { BroadcastChannel, receiveMessageOnPort, setEnvironmentData } from "node:worker_threads";
import { receiveMessage, sendMessage } from "./channel.mjs";

const require = createRequire(join(process.cwd(), "package.json"));
const resolveUrl = (specifier) => pathToFileURL(require.resolve(specifier)).href;
const { createVitest, parseCLI, version } = await import(resolveUrl("vitest/node"));
const hasProviders = Number.parseInt(version) >= 5;
const hooksPath = fileURLToPath(new URL("vitest_hooks.mjs", import.meta.url));
const events = new BroadcastChannel("guardian");
const reportedNames = [];
events.onmessage = ({ data }) => reportedNames.push(data);

const plan = receiveMessage().benchmarks;
const vitest = await startVitest();
const files = await findFiles();
await (plan ? servePlan() : listBenchmarks());
process.exit();

async function startVitest() {
  Object.assign(process.env, { TEST: "true", VITEST: "true" });
  process.env.NODE_ENV ??= "test";
  const { options } = parseCLI(["vitest", ...process.argv.slice(2)]);
  const overrides = {
    ...options,
    run: true,
    watch: false,
    cache: false,
    coverage: { enabled: false },
    // Only a thread inherits Guardian's descriptor.
    pool: "threads",
    outputJson: undefined,
    compare: undefined,
  };
  const instance = hasProviders
    ? await createVitest({ ...overrides, benchmarkOnly: true, reporters: [{}] })
    : await createVitest("benchmark", { ...overrides, benchmark: { reporters: [{}] } });
  for (const { config } of instance.projects) {
    Object.assign(config, { pool: "threads", isolate: true, testTimeout: 0, retry: 0, bail: 0 });
    config.maxConcurrency = 1;
    config.sequence.shuffle = false;
    if (hasProviders) config.benchmark.provider = hooksPath;
    else config.runner = hooksPath;
  }
  return instance;
}

/** Each benchmark file's specification, by its project and path. */
async function findFiles() {
  const { filter } = parseCLI(["vitest", ...process.argv.slice(2)]);
  const specifications = await vitest.globTestSpecifications(filter);
  if (specifications.some(({ project }) => project.config.browser?.enabled)) {
    exitWithError("Benchmarks in browser mode are not supported. Select others with --project.");
  }
  const entries = specifications.map((specification) => [
    `${specification.project.name}:${specification.moduleId.replace(process.cwd(), "")}`,
    specification,
  ]);
  return new Map(entries.sort(([first], [second]) => (first < second ? -1 : 1)));
}

/** `names` are by their index in the file, or null to list. Returns the names that were handled. */
async function runFile(file, names) {
  setEnvironmentData("guardian", { names, suiteUrl: hasProviders ? null : resolveUrl("vitest/suite") });
  const specification = files.get(file);
  const result = await vitest.runTestSpecifications([specification]);
  const module = specification.testModule;
  const tests = [...(module?.children.allTests() ?? [])];
  const suites = [module, ...(module?.children.allSuites() ?? [])];
  const errors = [
    ...suites.flatMap((suite) => suite?.errors() ?? []),
    ...result.unhandledErrors,
    // A test may assert on timings, and Guardian gives it none.
    ...tests
      .filter((test) => !test.task.benchmarks?.length)
      .flatMap((test) => test.result().errors ?? []),
  ];
  for (let event; (event = receiveMessageOnPort(events)); ) reportedNames.push(event.message);
  const reported = reportedNames.splice(0);
  return { reported, error: errors.map(formatError).join("\n") };
}

async function listBenchmarks() {
  const locators = new Map();
  for (const file of files.keys()) {
    const { reported, error } = await runFile(file, null);
    if (error) exitWithError(error);
    for (const [index, name] of reported.entries()) {
      let uniqueName = name;
      for (let count = 2; locators.has(uniqueName); count++) uniqueName = `${name} #${count}`;
      locators.set(uniqueName, [file, index]);
    }
  }
  sendMessage({ listed: Object.fromEntries(locators) });
}

async function servePlan() {
  // One run of a file serves the consecutive benchmarks of the plan that it reaches in order.
  const runs = [];
  for (const [name, [file, index]] of Object.entries(plan)) {
    const run = runs.at(-1);
    if (run?.file !== file || index < run.lastIndex) runs.push({ file, names: new Map() });
    runs.at(-1).names.set(index, name);
    runs.at(-1).lastIndex = index;
  }
  for (const { file, names } of runs) {
    receiveMessage();
    const { reported, error } = await runFile(file, names);
    const unserved = [...names.values()].find((name) => !reported.includes(name));
    const failure = (error || "Its file ended before it ran this benchmark.").slice(0, 2000);
    sendMessage(unserved ? { finished: unserved, failure } : { finished: reported.at(-1) });
  }
}

/** Without the frames of dependencies, which would push the message out of the report. */
function formatError({ stack, message }) {
  return (stack ?? String(message)).replaceAll(/\n +at .*node_modules.*/g, "");
}

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}
