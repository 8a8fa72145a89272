#!/usr/bin/env ruby
# needs: apt ruby (threads joined by a queue, and a temporary folder)
require "digest"
require "tmpdir"

$stdout.sync = true
Dir.mktmpdir do |folder|
  queue = SizedQueue.new(4)
  producer = Thread.new do
    random = Random.new(1)
    120.times { queue << random.rand(10**30) }
    queue.close
  end
  puts "READY"
  count = 0
  while (number = queue.pop)
    File.write(File.join(folder, format("%03d", count += 1)), number.pow(65_537, 10**40 + 121).to_s)
    sleep 0.1
  end
  producer.join
  parts = Dir.glob("#{folder}/*").sort.map { |path| File.read(path) }
  puts "CHECKSUM #{parts.size} #{Digest::SHA256.hexdigest(parts.join)[0, 16]}"
end
