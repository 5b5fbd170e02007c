// Prints its pid, and spends 70% and 30% of its time in two functions.
function seventy(sum) {
    for (let i = 0; i < 70000; i++) sum = (sum * 31 + i) % 1000003;
    return sum;
}

function thirty(sum) {
    for (let i = 0; i < 30000; i++) sum = (sum * 31 + i) % 1000003;
    return sum;
}

function work() {
    let sum = 0;
    while (process.cpuUsage().user < 3e6) sum = thirty(seventy(sum));
    return sum;
}

console.log(process.pid, work());
