// What several views say when they have no data, and how to record it.

const NO_WINDOW_HINT = [
    "No window was recorded. Leave out ",
    code("--no-window"),
    "; for a very short run, give ",
    code("--window 0:1"),
    ".",
];

const noFramesHint = (what) => [
    `This trace has no ${what}. Record with `,
    code("hotstep run train.py"),
    ", or give torch.profiler ",
    code("with_stack=True"),
    ".",
];

const noOperatorsHint =
    () => ["This trace has no operators. Give torch.profiler ", code("ProfilerActivity.CPU"), "."];
