# frozen_string_literal: true

# Calls Widget#poke 1000 times, of which a tenth raise, and prints a sum.
class Widget
  def poke(number)
    raise ArgumentError if (number % 10).zero?

    [number, { number => number.to_s }].hash * 0
  end
end

widget = Widget.new
sum = 1000.times.sum do |turn|
  widget.poke(turn) + turn
rescue ArgumentError
  1
end
puts sum
