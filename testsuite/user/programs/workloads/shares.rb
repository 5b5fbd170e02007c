# frozen_string_literal: true

# Spends 70% and 30% of its time in two methods. It goes by the clock, as the machine's speed varies.
# A turn is short, since even under emulation it must not run far past the limit.
def now
  Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
end

def seventy(limit)
  500.times.sum { |number| number * number } while now < limit
end

def thirty(limit)
  500.times.sum { |number| number * number } while now < limit
end

def work
  30.times do
    seventy(now + 0.07)
    thirty(now + 0.03)
  end
end

work
