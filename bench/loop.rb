# frozen_string_literal: true

# loop.rb COUNT: waits for a line of input, calls Integer#to_s COUNT times, and prints the nanoseconds that took.

#: () -> Integer
def now
  Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
end

count = Integer(ARGV.fetch(0))
$stdout.sync = true
puts 'ready'
$stdin.gets
start = now
turn = 0
while turn < count
  turn.to_s
  turn += 1
end
puts "took #{now - start}"
