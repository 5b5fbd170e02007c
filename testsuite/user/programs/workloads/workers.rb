# frozen_string_literal: true

# A long-running Ruby whose main thread is blocked. Another thread, which sleeps meanwhile, evaluates each line of
# input. With an argument, a third keeps calling Widget#spin and never waits for anything.
class Widget
  def poke(number)
    number.digits
  end

  def spin; end
end

def poke_often(count = 0)
  widget = Widget.new
  widget.poke(count) while (count += 1) <= 1000
  :done
end

def spin(widget)
  widget.spin while widget
end

$stdout.sync = true
200.times { poke_often }
Thread.new { spin(Widget.new) } unless ARGV.empty?
Thread.new do
  puts 'ready'
  puts TOPLEVEL_BINDING.eval($stdin.readline) until $stdin.eof?
end.join
puts 'unharmed'
