# frozen_string_literal: true

# Loaded with -r, it counts the main script's events with a TracePoint. Each process prints its counts as it exits.
PROBES = { call: 'method.entry', return: 'method.return', c_call: 'cmethod.entry', c_return: 'cmethod.return',
           raise: 'raise' }.freeze

# A class's singleton class goes by the name of that class, as in Ruby's own markers.
def name_of(owner, receiver)
  attached = receiver.ancestors.find { |other| other.singleton_class.equal?(owner) } if receiver.is_a?(Module)
  owner = attached || owner
  owner.name || "#<#{owner.class}:0x>"
end

def describe(event)
  return "#{event.raised_exception.class} -" if event.event == :raise

  "#{name_of(event.defined_class, event.self)} #{event.method_id}"
end

events = Hash.new { |all, pid| all[pid] = [] }
trace = TracePoint.trace(*PROBES.keys) do |event|
  events[Process.pid] << "ruby.#{PROBES[event.event]} #{describe(event)}" if event.path == $PROGRAM_NAME
end
at_exit do
  trace.disable
  warn(events[Process.pid].tally.map { |event, count| "#{count} #{event}" })
end
