# frozen_string_literal: true

# Calls methods in every way that makes them hard to count or to name. It does the same work in each run.

# Reached through include and extend.
module Greeting
  def greet; end
end

# Reached through prepend.
module Loud
  def poke(number)
    super.to_s
  end
end

module Outer
  # Has each kind of method.
  class Widget
    include Greeting
    prepend Loud
    attr_accessor :size

    def self.build
      new
    end

    def poke(number)
      number.succ
    end
    alias prod poke

    define_method(:defined) { |number| number.abs }

    def fail_deeply(depth)
      depth.zero? ? Integer('x') : fail_deeply(depth - 1)
    end

    def method_missing(name, *)
      name.length
    end

    def respond_to_missing?(*)
      true
    end
  end

  class Gadget < Widget; end
end

def use_widget(widget, number)
  widget.size = widget.poke(number) + widget.prod(number)
  [widget.greet, widget.defined(-number), widget.absent, widget.size, Comparable.name, Math.sqrt(number)].clear
  widget.fail_deeply(3)
rescue ArgumentError
  catch(:out) { [1, 2].each { |item| throw :out if item == 2 } }
end

def use_singletons(number)
  object = Object.new.extend(Greeting)
  object.define_singleton_method(:own) { number.odd? }
  anonymous = Class.new(Array) { define_method(:nameless) { push(1).first } }
  [object.own, object.greet, anonymous.new.nameless, Struct.new(:field).new(1).field]
end

def use_generators
  numbers = Enumerator.new { |out| 3.times { |number| out << number } }
  loop { numbers.next }
  Fiber.new { Fiber.yield 'a'.upcase }.tap(&:resume).resume
end

def work(rounds)
  rounds.times do |number|
    use_widget((number.even? ? Outer::Widget : Outer::Gadget).build, number)
    use_singletons(number)
    use_generators
  end
end

# The classes of one round are freed, and those of the next get their addresses.
def rename_classes(round)
  klass = Class.new { define_method(:hello) { round } }
  klass.new.hello
  Object.const_set("Named#{round}", klass).new.hello
  Object.send(:remove_const, "Named#{round}")
  GC.start
  GC.compact if round.even?
end

work(100)
6.times { |round| rename_classes(round) }
Array.new(4) { Thread.new { work(50) } }.each(&:join)
Process.wait(fork { work(20) })
work(100)
