# frozen_string_literal: true

# Fires each of Ruby's markers.
class Widget
  def poke
    raise ArgumentError
  rescue ArgumentError
    [[self, 1], { a: self }, +"#{self.class}_made".to_sym.to_s]
  end
end

Widget.new.poke
require 'etc'
load File.join(__dir__, 'to_s.rb')
GC.start
puts 'done'
