# frozen_string_literal: true

# Does one thing on each line, and prints what it did with Ruby's own number for the line.
class Widget
  def initialize(line)
    puts "object #{self.class} #{line}"
  end
end

begin
  raise KeyError
rescue KeyError => e
  puts "raise #{e.class} #{e.backtrace_locations[0].lineno}"
end
Widget.new(__LINE__)
puts "cmethod Integer #{12.method(:digits).name} #{__LINE__}" if 12.digits
puts "array #{Array.new(1) { [e, e, e, e, e, e, e] }[0].size} #{__LINE__}"
puts "hash #{{ a: e, b: e, c: e, d: e, f: e }.flatten.size} #{__LINE__}"
puts "string #{('x' * 4321).size} #{__LINE__}"
puts "symbol #{"#{Widget}_made".to_sym} #{__LINE__}"
other = File.join(__dir__, 'nothing.rb')
%w[require find.require].product(%w[entry return]) { |step| puts "#{step.join('.')} #{other} #{__LINE__ + 1}" }
require other
%w[entry return].each { |step| puts "load.#{step} #{other} #{__LINE__ + 1}" }
load other
%w[begin end].each { |step| puts "parse.#{step} #{other} 1" }
3.times { GC.start }
puts "marked #{GC.count}"
