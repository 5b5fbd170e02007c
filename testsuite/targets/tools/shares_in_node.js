// Prints its pid, and spends 70% and 30% of its time in two functions. It goes by the clock, as their code can differ in speed.
function milliseconds() {
    const usage = process.cpuUsage();
    return (usage.user + usage.system) / 1000;
}

function seventy(sum, end) {
    while (milliseconds() < end) for (let i = 0; i < 100000; i++) sum = (sum * 31 + i) % 1000003;
    return sum;
}

function thirty(sum, end) {
    while (milliseconds() < end) for (let i = 0; i < 100000; i++) sum = (sum * 31 + i) % 1000003;
    return sum;
}

function work() {
    let sum = 0;
    for (let turn = 0; turn < 30; turn++) {
        sum = seventy(sum, milliseconds() + 70);
        sum = thirty(sum, milliseconds() + 30);
    }
    return sum;
}

console.log(process.pid, work());
