# frozen_string_literal: true

# Calls getppid() from many kinds of frames, and each time prints Ruby's own backtrace.
# Its odd names and loops are the frames under test.
# rubocop:disable Naming/AsciiIdentifiers, Naming/MethodName, Lint/UselessTimes, Lint/UnreachableLoop
require 'set'

def look
  Process.ppid && (here = caller_locations(0))
  name = RUBY_VERSION < '3.4' ? 'ppid' : 'Process.ppid'
  frames = here.map { |frame| "#{frame.label} at #{frame.path}:#{frame.lineno};" }
  $stdout.write("#{name} at #{here[0].path}:#{here[0].lineno};#{frames.join}\n")
end

# Methods of each kind.
module Shop
  def self.open
    [1].each { [2].map { look } }
  end

  # Its name is too long to lie inside an object.
  class Größe
    def initialize
      名前
    end

    def 名前
      'match'.sub(/t/) { look }
      1.times { |_| tap { look } }
    end

    define_method(:defined_by_block) { look }
    alias other_name 名前

    def <=>(_other)
      look
      0
    end

    def method_missing(name, *)
      name == :absent ? look : super
    end

    def respond_to_missing?(*)
      false
    end
    look
    class << self
      look
    end
  end
end

def descend(depth)
  depth.zero? ? look : descend(depth - 1)
end

def recover
  raise 'on purpose'
rescue RuntimeError
  [1].each do
    Integer('x')
  rescue ArgumentError
    look
  end
ensure
  look
end

20.times do
  Shop.open
  recover
  loop { break look }
end
size = Shop::Größe.new
size.defined_by_block
size.other_name
size.absent
[size, size.dup].sort
Set[1].each { look }
Class.new { define_method(:nameless) { look } }.new.nameless
size.instance_eval { look }
size.method(:名前).call
-> { look }.call
descend(90)
Array.new(3) { Thread.new { descend(2) } }.each(&:join)
Fiber.new do
  look
  Fiber.yield
end.resume
Enumerator.new { |items| items << look }.next
[1].lazy.map { look }.each_slice(1).to_a
50.times do |number|
  filler = "x = [x, #{number}].size\n" * (number * 37 % 400)
  TOPLEVEL_BINDING.eval(["def made_#{number}(x = 0)", filler, 'look', 'end', "made_#{number}"].join("\n"),
                        "made \u{1f48e} #{number % 7}")
  Object.remove_method(:"made_#{number}")
  GC.start
end
GC.compact
Shop.open
$stdout.flush
Process.wait(fork { look })
at_exit { look }
# rubocop:enable Naming/AsciiIdentifiers, Naming/MethodName, Lint/UselessTimes, Lint/UnreachableLoop
