{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE ScopedTypeVariables #-}

-- | Element types, and copying between Haskell's containers and raw buffers.
module Menoh.Buffer
  ( Dims
  , DType (..)
  , HasDType (..)
  , ToBuffer (..)
  , FromBuffer (..)
  , dtypeSize
  , checkVector
  , about
  ) where

import Control.Exception (handle, throw, throwIO)
import Control.Monad (unless, zipWithM_)
import Data.Proxy (Proxy (..))
import qualified Data.Vector as Boxed
import qualified Data.Vector.Generic as Generic
import qualified Data.Vector.Storable as Storable
import qualified Data.Vector.Storable.Mutable as Mutable
import qualified Data.Vector.Unboxed as Unboxed
import Foreign
import Foreign.C (CDouble, CFloat)
import System.IO.Unsafe (unsafePerformIO)

import Menoh.Base
import Menoh.Call

-- | The size of each axis, outermost first.
type Dims = [Int]

-- | The type of a variable's elements. 'fromEnum' gives the number that C uses.
data DType
  = DTypeFloat
  | -- | Any other, by its number. 'dtypeOf' gives those of 'Double' and the signed integers.
    DTypeUnknown !MenohDType
  deriving (Eq, Ord, Show, Read)

instance Enum DType where
  toEnum number
    | number == fromEnum DTypeFloat = DTypeFloat
    | otherwise = DTypeUnknown (fromIntegral number)
  fromEnum DTypeFloat = fromIntegral menohDtypeFloat
  fromEnum (DTypeUnknown number) = fromIntegral number

-- | The bytes in one element.
dtypeSize :: DType -> Int
dtypeSize = fromIntegral . unsafePerformIO . fetch . menoh_dtype_size . fromIntegral . fromEnum

-- | Types that are laid out in memory as some 'DType' is.
class Storable a => HasDType a where
  dtypeOf :: Proxy a -> DType

instance HasDType Float where dtypeOf _ = DTypeFloat
instance HasDType CFloat where dtypeOf _ = DTypeFloat
instance HasDType Double where dtypeOf _ = DTypeUnknown menohDtypeFloat64
instance HasDType CDouble where dtypeOf _ = DTypeUnknown menohDtypeFloat64
instance HasDType Int8 where dtypeOf _ = DTypeUnknown menohDtypeInt8
instance HasDType Int16 where dtypeOf _ = DTypeUnknown menohDtypeInt16
instance HasDType Int32 where dtypeOf _ = DTypeUnknown menohDtypeInt32
instance HasDType Int64 where dtypeOf _ = DTypeUnknown menohDtypeInt64

-- | A vector fills a whole buffer. A list has one item for each index of the first axis.
class ToBuffer a where
  basicWriteBuffer :: DType -> Dims -> Ptr () -> a -> IO ()

-- | The reverse of 'ToBuffer'. The result is a copy.
class FromBuffer a where
  basicReadBuffer :: DType -> Dims -> Ptr () -> IO a

instance HasDType a => ToBuffer (Storable.Vector a) where
  basicWriteBuffer dtype dims buffer vector = do
    checkVector vector (Storable.length vector) dtype dims
    Storable.unsafeWith vector $ \source -> moveArray (castPtr buffer) source (product dims)

instance HasDType a => FromBuffer (Storable.Vector a) where
  basicReadBuffer dtype dims buffer = do
    checkDType (Proxy :: Proxy a) dtype
    copy <- Mutable.unsafeNew (product dims)
    Mutable.unsafeWith copy $ \target -> copyArray target (castPtr buffer) (product dims)
    Storable.unsafeFreeze copy

instance HasDType a => ToBuffer (Boxed.Vector a) where
  basicWriteBuffer = writeVector
instance HasDType a => FromBuffer (Boxed.Vector a) where
  basicReadBuffer = readVector
instance (HasDType a, Unboxed.Unbox a) => ToBuffer (Unboxed.Vector a) where
  basicWriteBuffer = writeVector
instance (HasDType a, Unboxed.Unbox a) => FromBuffer (Unboxed.Vector a) where
  basicReadBuffer = readVector

instance ToBuffer a => ToBuffer [a] where
  basicWriteBuffer dtype dims buffer items = do
    let (inner, starts) = slices dtype dims buffer
    checkCount "items" dims (length starts) (length items)
    zipWithM_ (basicWriteBuffer dtype inner) starts items

instance FromBuffer a => FromBuffer [a] where
  basicReadBuffer dtype dims buffer = mapM (basicReadBuffer dtype inner) starts
    where
      (inner, starts) = slices dtype dims buffer

writeVector ::
  forall v a. (Generic.Vector v a, HasDType a) => DType -> Dims -> Ptr () -> v a -> IO ()
writeVector dtype dims buffer vector =
  basicWriteBuffer dtype dims buffer (Generic.convert vector :: Storable.Vector a)
{-# INLINABLE writeVector #-}

readVector :: forall v a. (Generic.Vector v a, HasDType a) => DType -> Dims -> Ptr () -> IO (v a)
readVector dtype dims buffer =
  Generic.convert <$> (basicReadBuffer dtype dims buffer :: IO (Storable.Vector a))
{-# INLINABLE readVector #-}

-- | The dims and the addresses of the parts along the first axis.
slices :: DType -> Dims -> Ptr () -> (Dims, [Ptr ()])
slices _ [] _ = throw $ ErrorDimensionMismatch "no axis is left for this list. Use a vector."
slices dtype (count : inner) buffer = (inner, take count $ iterate (`plusPtr` stride) buffer)
  where
    stride = product inner * dtypeSize dtype

-- | Checks that so many elements, of the container's type, are what a buffer holds.
checkVector :: forall container a. HasDType a => container a -> Int -> DType -> Dims -> IO ()
checkVector _ count dtype dims = do
  checkDType (Proxy :: Proxy a) dtype
  checkCount "elements" dims (product dims) count

-- | Adds the variable's name to the messages of these checks.
about :: String -> IO a -> IO a
about name = handle $ \failure -> throwIO $ case failure of
  ErrorInvalidDType cause -> ErrorInvalidDType (place ++ cause)
  ErrorDimensionMismatch cause -> ErrorDimensionMismatch (place ++ cause)
  _ -> failure
  where
    place = "variable " ++ show name ++ ": "

checkDType :: HasDType a => Proxy a -> DType -> IO ()
checkDType element dtype =
  unless (dtypeOf element == dtype) . throwIO . ErrorInvalidDType $
    "the buffer holds " ++ show dtype ++ ", but the vector holds " ++ show (dtypeOf element)
      ++ ". Use a vector of the buffer's type."

checkCount :: String -> Dims -> Int -> Int -> IO ()
checkCount things dims wanted given =
  unless (wanted == given) . throwIO . ErrorDimensionMismatch $
    show given ++ " " ++ things ++ " do not fit the dims " ++ show dims ++ ". Give "
      ++ show wanted ++ "."
