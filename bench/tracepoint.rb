# frozen_string_literal: true

# Loaded with -r, it counts the calls of methods written in C by class and method, with a TracePoint.
calls = Hash.new(0)
trace = TracePoint.trace(:c_call) { |event| calls[[event.defined_class, event.method_id]] += 1 }
at_exit do
  trace.disable
  puts "count #{calls[[Integer, :to_s]]}"
end
