# frozen_string_literal: true

# A long-running Ruby. It keeps defining aliases and lambdas, whose methods belong to the hidden class with the
# name that the garbage collector frees. For each line of input it calls Integer#digits and Widget#poke 1000 times.
class Widget
  def poke; end
end

def poke_often(widget, turn = 0)
  widget.poke while (turn += 1) <= 1000
end

def redefine
  Widget.class_eval('alias prod poke; -> { 1 }.call', __FILE__, __LINE__)
end

$stdout.sync = true
3.times do
  GC.start
  Array.new(50_000) { |number| number.to_s * 9 }
end
Thread.new do
  loop do
    redefine
    sleep 0.0002
  end
end
puts 'ready'
while $stdin.gets
  poke_often(Widget.new)
  1000.times(&:digits)
  redefine
  puts 'done'
end
puts 'unharmed'
