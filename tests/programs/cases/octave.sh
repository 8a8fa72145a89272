#!/bin/sh
# needs: apt octave (a power iteration with random noise)
cat >power_iteration.m <<'M'
rand("seed", 1);
A = rand(80);
v = ones(80, 1);
disp("READY"); fflush(stdout);
for step = 1:120
  v = A * v + rand(80, 1);
  v = v / norm(v) + step * real(ifft(fft(v))) / 1e4;
  pause(0.1);
end
printf("CHECKSUM %.10f\n", (1:80) * v);
M
exec octave-cli --norc --no-history --quiet power_iteration.m
