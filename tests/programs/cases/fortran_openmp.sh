#!/bin/sh
# needs: apt gfortran (a Jacobi iteration on two OpenMP threads, with an open results file)
set -e
cat >jacobi.f90 <<'F'
program jacobi
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import
      integer(c_int), value :: microseconds
    end function
  end interface
  real(8) :: old(200, 200) = 0, new(200, 200) = 0, centre, total = 0
  integer :: step, j, ignored
  old(1, :) = 1
  new = old
  open (10, status='scratch', form='unformatted')
  print '(a)', 'READY'
  flush (6)
  do step = 1, 120
    !$omp parallel do
    do j = 2, 199
      new(2:199, j) = (old(1:198, j) + old(3:200, j) + old(2:199, j - 1) + old(2:199, j + 1)) / 4
    end do
    old = new
    write (10) old(3, 100)
    flush (10)
    ignored = usleep(100000)
  end do
  rewind (10)
  do step = 1, 120
    read (10) centre
    total = total + centre
  end do
  print '(a, 2f20.12)', 'CHECKSUM', sum(old), total
end program
F
gfortran -O -fopenmp -o jacobi jacobi.f90
OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive exec ./jacobi
