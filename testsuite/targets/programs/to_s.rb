# frozen_string_literal: true

# to_s.rb COUNT [fork]: calls Integer#to_s COUNT times.
work = -> { Integer(ARGV[0]).times { |number| number.to_s } } # rubocop:disable Style/SymbolProc
ARGV[1] == 'fork' ? Process.wait(fork(&work)) : work.call
