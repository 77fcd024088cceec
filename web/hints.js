// What several views say when they have no data, and how to record it. Each is a function, because a DOM node can be in only one view.

const noWindowHint = () => [
    "No window was recorded. Leave out ",
    code("--no-window"),
    "; for a very short run, give ",
    code("--window 0:1"),
    ".",
];

const noLinesHint = () => [
    "None of your own lines was recorded. If the job is all in installed packages, the flame graph shows their " +
    "functions, and ",
    code("hotstep run --include PACKAGE"),
    " records their lines.",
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
